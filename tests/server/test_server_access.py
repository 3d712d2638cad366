import time

import jwt
import pytest
from server_kit import dial, get, refusal, scripted_graph, serving

from trio_agent.actors.errors import ConfigError
from trio_agent.server import Limits, Settings, TwilioAccount, open_server, sign_token
from trio_agent.server._access import authorize, check_address
from trio_agent.server._hosts import listener
from trio_agent.server._http import Refusal, Request
from trio_agent.server._protocols.carriers.twilio_access import require_signature

SECRET = "test-secret-of-thirty-two-letters"


def verdict(settings, path="/ws", query=None, peer="127.0.0.1", prefix="", **headers):
    named = {"host": "localhost:8080"} | {k.replace("_", "-"): v for k, v in headers.items()}
    try:
        return authorize(Request("GET", path, query or {}, named, peer, prefix), settings)
    except Refusal as refused:
        return refused.reason


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "192.0.2.1", "example.com", "127.0.0.1.x"])
async def test_another_address_needs_a_token(host, monkeypatch):
    monkeypatch.setattr(listener, "_bind", lambda *_: pytest.fail("it went on to bind"))
    with pytest.raises(ConfigError, match="TRIO_AGENT_TOKEN"):
        async with open_server(graph=scripted_graph(), host=host, settings=Settings(token=" \n")):
            pass
    check_address(host, Settings(token=SECRET))
    check_address(host, Settings(allow_anonymous=True))


@pytest.mark.parametrize(
    ("origin", "outcome"),
    [
        ("http://localhost:8080", {}),
        ("https://App.example.com", {}),
        ("https://voice.example.com", {}),
        ("http://localhost:8081", "origin"),
        ("https://app.example.com.example.net", "origin"),
        ("null", "origin"),
        ("", "origin"),
    ],
)
def test_only_known_origins_open_calls(origin, outcome):
    known = {"origins": ["https://app.example.com/"], "public_url": "https://voice.example.com"}
    assert verdict(Settings(**known), origin=origin) == outcome
    with_token = Settings(token=SECRET, **known)
    assert verdict(with_token, origin=origin, authorization=f"Bearer {SECRET}") == outcome


def test_with_no_token_both_the_peer_and_the_name_must_be_local():
    rebound = {"host": "example.net:8080", "origin": "http://example.net:8080"}
    assert verdict(Settings(), **rebound) == "not_local"
    assert verdict(Settings(), peer="192.0.2.1") == "not_local"
    assert verdict(Settings(), host="[") == "not_local"
    assert verdict(Settings(), host="[::1]:80", peer="::ffff:127.0.0.1") == {}
    assert verdict(Settings(allow_anonymous=True), peer="192.0.2.1", **rebound) == {}


def test_a_signed_token_carries_claims_until_it_expires(monkeypatch):
    settings, token = Settings(token=SECRET), sign_token(SECRET, ttl=60, claims={"user": "é7"})
    assert verdict(settings, query={"token": token}) == {"user": "é7"}
    assert verdict(settings, authorization=f"bearer {token}") == {"user": "é7"}
    earlier = time.time() - 62
    monkeypatch.setattr(time, "time", lambda: earlier)
    assert verdict(settings, query={"token": sign_token(SECRET, ttl=60)}) == "token"


def test_any_jwt_library_can_mint_and_read_a_token():
    def minted(key=SECRET, algorithm="HS256", **payload):
        return verdict(Settings(token=SECRET), query={"token": jwt.encode(payload, key, algorithm)})

    soon = time.time() + 60
    assert minted(exp=soon, iat=soon, sub="7", plan="gold") == {"sub": "7", "plan": "gold"}
    assert minted(user="7") == minted(exp=1) == minted(exp=soon, nbf=soon) == "token"
    assert minted(None, "none", exp=soon) == minted(exp=soon, aud="another service") == "token"
    assert jwt.decode(sign_token(SECRET, claims={"user": "7"}), SECRET, ["HS256"])["user"] == "7"


def test_claims_may_have_the_names_that_a_jwt_reserves():
    claims = {"exp": "trial", "aud": "gold", "claims": "3", "sub": "7"}
    token = sign_token(SECRET, claims=claims)
    assert verdict(Settings(token=SECRET), query={"token": token}) == claims


def test_a_token_of_the_first_release_still_opens_calls(monkeypatch):
    token = "4798512903.eyJ1c2VyIjogIlx1MDBlOTcifQ.gxGOVO5Oh0Trl1V-EMPuk8a6RPDBMABeD2KCybBqnjc"
    settings = Settings(token="test-secret")
    assert verdict(settings, query={"token": token}) == {"user": "é7"}
    assert verdict(settings, query={"token": "9" + token}) == "token"
    monkeypatch.setattr(time, "time", lambda: 4798512904)
    assert verdict(settings, query={"token": token}) == "token"


def test_other_tokens_are_refused():
    header, claims, signature = sign_token(SECRET).split(".")
    other_claims = sign_token(SECRET, claims={"user": "1"}).split(".")[1]
    altered = [f"{header}.{claims}.", f"{header}.{other_claims}.{signature}"]
    for token in ["", ".", "é", sign_token(SECRET + "2"), SECRET, *altered]:
        assert verdict(Settings(token=SECRET), query={"token": token}) == "token"


def test_twilio_signature_matches_its_sdk():
    def check_signature(request, token, url):
        require_signature(request, Settings(twilio=TwilioAccount(auth_token=token), public_url=url))

    # Made by Twilio's SDK for wss://example.com/media.
    headers = {"host": "example.com", "x-twilio-signature": "Kf/BLs6ZZ0sWHuElmed+SVj8bn8="}
    check_signature(Request("GET", "/media", {}, headers), "test-token", None)
    proxied = Request("GET", "/media", {}, headers | {"host": "localhost:8080"})
    check_signature(proxied, "test-token", "https://example.com/")
    for token, url in [("test-token", None), ("another", "https://example.com")]:
        with pytest.raises(Refusal):
            check_signature(proxied, token, url)


def test_secrets_come_from_the_environment_and_stay_out_of_reprs(monkeypatch):
    monkeypatch.setenv("TRIO_AGENT_TOKEN", f"{SECRET}\n")
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", "twilio-secret\n")
    settings = Settings()
    assert (settings.token, settings.twilio) == (SECRET, TwilioAccount(auth_token="twilio-secret"))
    assert "secret" not in repr(settings)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: Limits(max_calls=0), "max_calls"),
        (lambda: Limits(idle_timeout=float("nan")), "idle_timeout"),
        (lambda: Limits(max_load=2), "max_load"),
        (lambda: Settings(origins=["*"]), "origins"),
        (lambda: Settings(public_url="example.com"), "public_url"),
        (lambda: sign_token(SECRET, ttl=-1), "lifetime"),
    ],
)
def test_a_bad_setting_is_named(make, named):
    with pytest.raises(ConfigError, match=named):
        make()


async def test_the_guards_hold_on_a_real_port():
    bearer = {"Authorization": f"Bearer {SECRET}"}
    async with serving(token=SECRET) as server:
        assert (await refusal(server))[0] == 401
        assert "TWILIO_AUTH_TOKEN" in (await refusal(server, "/twilio"))[1]
        assert (await refusal(server, headers=bearer | {"Origin": "http://a.example"}))[0] == 403
        assert (await refusal(server, "/nowhere", bearer))[0] == 404
        for rate in ["0", "fast", "²", "9" * 5000]:
            answer = await get(server, "/ws", params={"sample_rate": rate}, headers=bearer)
            assert (answer.status_code, "sample_rate" in answer.text) == (400, True)
        for target, headers in [("/ws", bearer), (f"/ws?token={sign_token(SECRET)}", None)]:
            async with dial(server, target, headers) as client:
                await client.until("call_started")
        assert (await get(server, "/healthz")).status_code == 200
