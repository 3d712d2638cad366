// A frontend as LiveKit's guides write one, whose microphone plays a tone when it is told to.
const seen = { states: [], streams: [], segments: {}, loud: 0 };
const room = new LiveKit.Room();
const audio = new AudioContext();
const microphone = audio.createMediaStreamDestination();

function say(seconds) {
  const tone = new OscillatorNode(audio, { frequency: 220 });
  tone.connect(new GainNode(audio, { gain: 0.3 })).connect(microphone);
  tone.start();
  tone.stop(audio.currentTime + seconds);
}

function listen(track) {
  document.body.append(track.attach());
  const analyser = audio.createAnalyser();
  const samples = new Float32Array(analyser.fftSize);
  audio.createMediaStreamSource(new MediaStream([track.mediaStreamTrack])).connect(analyser);
  setInterval(() => {
    analyser.getFloatTimeDomainData(samples);
    seen.isLoud = Math.max(...samples) > 0.02;
    seen.loud += seen.isLoud;
  }, 50);
}

async function join({ url, token }) {
  room.on("trackSubscribed", listen);
  room.on("participantAttributesChanged", (changed, participant) => {
    if (participant.isAgent && changed["lk.agent.state"]) seen.states.push(changed["lk.agent.state"]);
  });
  room.on("transcriptionReceived", (segments, participant) => {
    for (const { id, text, final } of segments) {
      if (final) seen.segments[id] = [participant.isAgent ? "assistant" : "user", text];
    }
  });
  room.registerTextStreamHandler("lk.transcription", async (reader, { identity }) => {
    seen.streams.push([identity === "ada" ? "user" : "assistant", await reader.readAll()]);
  });
  await room.connect(url, token);
  // A destination with no input gives no audio at all.
  const silence = new ConstantSourceNode(audio, { offset: 0 });
  silence.connect(microphone);
  silence.start();
  const [track] = microphone.stream.getAudioTracks();
  await room.localParticipant.publishTrack(track, { source: LiveKit.Track.Source.Microphone });
}
