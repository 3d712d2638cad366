<?xml version="1.0" encoding="UTF-8"?>
<Response>
  <Connect>
    <Stream url="wss://voice.example.com/twilio">
      <Parameter name="from" value="{{From}}"/>
      <Parameter name="to" value="{{To}}"/>
    </Stream>
  </Connect>
  <Say>Sorry, we cannot take your call just now.</Say>
</Response>
