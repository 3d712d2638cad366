"""Signatures, markup and requests, against the carriers' own libraries."""

from urllib.parse import parse_qs, urlencode
from xml.etree.ElementTree import canonicalize

import httpx
import numpy as np
import plivo
import pytest
import soundfile
import telnyx
from phones_kit import DESK, NUMBER, serving
from plivo.utils import signature_v3
from twilio.http import HttpClient
from twilio.http.response import Response
from twilio.request_validator import RequestValidator
from twilio.rest import Client
from twilio.twiml.voice_response import VoiceResponse

from trio_agent.server import PlivoAccount, Settings, TwilioAccount
from trio_agent.server._http import Refusal, Request
from trio_agent.server._protocols.carriers import alaw, twilio_access, twilio_rest
from trio_agent.server._protocols.carriers import plivo as our_plivo
from trio_agent.testing.carrier import _streams

FORM = {
    "CallSid": "CA1",
    "CallStatus": "busy",
    "To": "+15555550101",
    "City": "São Paulo",
    "Zip": "",
}
SHA256 = {"x-twilio-webhooks-signature-settings": "key=k1,algorithm=HMAC_SHA256"}


def twilio_accepts(signature, form=None, headers=None, host="a.example", key="", **settings):
    headers = {"host": host, "x-twilio-signature": signature, **(headers or {})}
    body = urlencode(form or {}).encode()
    request = Request("POST" if form else "GET", "/twilio", {}, headers, body=body)
    account = TwilioAccount(auth_token="token", signing_key=key)
    try:
        return twilio_access.authorize(request, Settings(twilio=account, **settings)) == {}
    except Refusal:
        return False


@pytest.mark.parametrize(("scheme", "form"), [("wss", None), ("https", FORM)])
@pytest.mark.parametrize(
    ("ours", "signed", "accepted"),
    [
        ("a.example", "a.example", True),
        ("a.example", "a.example:443", True),
        ("a.example:8443", "a.example:8443", True),
        ("a.example:8443", "a.example", True),
        ("a.example", "b.example", False),
        ("a.example", "a.example:8443", False),
    ],
)
def test_twilio_may_sign_with_or_without_the_port(scheme, form, ours, signed, accepted):
    signature = RequestValidator("token").compute_signature(f"{scheme}://{signed}/twilio", form)
    assert twilio_accepts(signature, form, host=ours) == accepted
    assert twilio_accepts(signature, form, host="inner", public_url=f"https://{ours}/") == accepted


def test_twilios_other_hash_and_its_shared_key():
    def sign(secret, algorithm):
        url = "https://a.example/twilio"
        return RequestValidator(secret).compute_signature(url, FORM, algorithm)

    assert twilio_accepts(sign("token", "HMAC_SHA256"), FORM, SHA256)
    assert twilio_accepts(sign("shared", "HMAC_SHA256"), FORM, SHA256, key="shared")
    assert twilio_accepts(sign("token", None), FORM, key="shared")
    assert not twilio_accepts(sign("token", None), FORM, SHA256)
    assert not twilio_accepts(sign("token", None), FORM | {"CallStatus": "completed"})
    assert not twilio_accepts(sign("token", None), FORM, dict.fromkeys(SHA256, "algorithm=MD5"))
    assert not twilio_accepts("é", FORM)


@pytest.mark.parametrize("scheme", ["wss", "https"])
@pytest.mark.parametrize("query", [{}, {"to": "+15555550199", "from": "Jo & Co", "empty": ""}])
def test_plivos_signature(scheme, query):
    url = signature_v3.construct_get_url(f"{scheme}://a.example/plivo?{urlencode(query)}", {})
    signature = signature_v3.get_signature_v3(b"token", url.decode(), b"123").decode()
    settings = Settings(plivo=PlivoAccount(auth_token="token"))

    def request(nonce):
        signed = {"x-plivo-signature-v3": f"old,{signature}", "x-plivo-signature-v3-nonce": nonce}
        return Request("GET", "/plivo", query, {"host": "a.example", **signed})

    assert our_plivo.authorize(request("123"), settings) == {}
    with pytest.raises(Refusal):
        our_plivo.authorize(request("124"), settings)


def test_the_stand_in_signs_as_the_carriers_do():
    url = "https://a.example/plivo?to=%2B1&from=2"
    signature, nonce = _streams._headers("plivo", url).values()
    assert signature_v3.validate_v3_signature("GET", url, nonce, _streams.SECRET, signature)
    [signature] = _streams._headers("twilio", "wss://a.example/twilio").values()
    assert RequestValidator(_streams.SECRET).validate("wss://a.example/twilio", {}, signature)


def same(ours, theirs):
    return canonicalize(ours) == canonicalize(str(theirs))


def test_our_twiml_is_what_twilios_library_writes():
    url, keys, room, number, address = 'wss://a.example/"&<', *(VoiceResponse() for _ in range(4))
    keys.play(digits="1w#")
    keys.connect().stream(url=url)
    assert same(twilio_rest.stream_twiml(url, "1w#"), keys)
    room.dial().conference(
        "<room>", beep=False, start_conference_on_enter=True, end_conference_on_exit=True
    )
    assert same(twilio_rest.conference_twiml("<room>"), room)
    number.dial(DESK)
    address.dial().sip("sip:desk@a.example?a=1&b=2")
    assert same(twilio_rest.dial_twiml(DESK), number)
    assert same(twilio_rest.dial_twiml("sip:desk@a.example?a=1&b=2"), address)


def requests_to(carrier):
    seen, respond = [], carrier._respond

    def note(head, form):
        seen.append((head.method.decode(), head.target.decode(), form))
        return respond(head, form)

    carrier._respond = note
    return seen


async def test_our_request_for_a_call_is_what_twilios_library_sends(autojump_clock):
    class Capture(HttpClient):
        def request(self, method, uri, data, **_):
            form = parse_qs(urlencode(data, doseq=True))
            theirs.append((method, uri.removeprefix("https://api.twilio.com"), form))
            return Response(201, "{}")

    async with serving() as (carrier, server):
        ours, theirs = requests_to(carrier), []
        await server.dial(NUMBER, from_number=DESK, ring_timeout=19.5)
    [twiml], [callback] = ours[0][2]["Twiml"], ours[0][2]["StatusCallback"]
    Client(_streams.ACCOUNT, "token", http_client=Capture(None, False)).calls.create(
        to=NUMBER,
        from_=DESK,
        twiml=twiml,
        timeout=20,
        status_callback=callback,
        status_callback_event=["initiated", "ringing", "answered", "completed"],
    )
    assert ours == theirs
    assert "?" not in twiml


async def hang_up_request(kind):
    async def handle(call):
        async with call.open_session():
            pass

    async with serving(handle) as (carrier, server):
        seen, phone = requests_to(carrier), carrier.call(server.url, kind=kind)
        await phone.wait_ended()
    return phone.sid, [each[:2] for each in seen]


async def test_we_hang_up_as_telnyxs_library_does(autojump_clock):
    def capture(request):
        theirs.append((request.method, request.url.path))
        return httpx.Response(200, json={})

    (call, ours), theirs = await hang_up_request("telnyx"), []
    with httpx.Client(transport=httpx.MockTransport(capture)) as client:
        telnyx.Telnyx(api_key="key", http_client=client).calls.actions.hangup(call)
    assert ours == theirs


async def test_we_hang_up_as_plivos_library_does(autojump_clock):
    (call, ours), theirs = await hang_up_request("plivo"), []
    client = plivo.RestClient("MA" + "0" * 18, "token")

    def capture(request, **_):
        path = request.path_url.partition("?")[0].replace("MA" + "0" * 18, _streams.ACCOUNT)
        theirs.append((request.method, path))
        raise InterruptedError

    client.send_request = capture
    with pytest.raises(InterruptedError):
        client.calls.delete(call)
    assert ours == theirs


def test_the_manuals_markup_for_plivo_is_what_its_library_writes(request):
    manual = (request.config.rootpath / "docs" / "phones.md").read_text("utf-8")
    [ours] = [part for part in manual.split("```") if "keepCallAlive" in part]
    stream = plivo.plivoxml.StreamElement(
        "wss://voice.example.com/plivo?from=CALLER&to=CALLED",
        bidirectional=True,
        keepCallAlive=True,
        contentType="audio/x-mulaw;rate=8000",
    )
    theirs = plivo.plivoxml.ResponseElement().add(stream).to_string(pretty=False)
    assert canonicalize(ours.removeprefix("xml"), strip_text=True) == canonicalize(theirs)


def test_a_law_agrees_with_libsndfile(tmp_path):
    codes = bytes(range(256))
    (tmp_path / "codes").write_bytes(codes)
    form = {"format": "RAW", "subtype": "ALAW", "samplerate": 8000, "channels": 1}
    theirs = soundfile.read(tmp_path / "codes", dtype="int16", **form)[0]
    assert np.array_equal(alaw.decode(codes), theirs)
    assert alaw.encode(theirs) == codes
