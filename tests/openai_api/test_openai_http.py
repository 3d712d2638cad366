"""What the three HTTP providers share: keys, addresses, refusals and the warm connection."""

import ssl
import subprocess
import sys

import pytest
import trio
import trustme
from openai_driving import frames, generate, opened, synthesize, transcribe, until
from openai_http_server import HANG, open_http_server, refusal, stream
from tone_speech import quiet, utter

from trio_agent.actors.core.runtime import CallContext, open_runtime
from trio_agent.actors.errors import ConfigError, ProviderError
from trio_agent.actors.messages.audio import SpeechEnded
from trio_agent.providers.openai import OpenAILLM, OpenAIRealtime, OpenAISTT, OpenAITTS

SOUND = [*frames(utter("one"), quiet(0.3)), SpeechEnded(0.0, 0.2)]
USES = {
    "chat/completions": (OpenAILLM, generate),
    "audio/speech": (OpenAITTS, lambda tts: synthesize(tts, "Hi.")),
    "audio/transcriptions": (OpenAISTT, lambda stt: transcribe(stt, SOUND)),
}


@pytest.mark.parametrize("path", USES)
@pytest.mark.parametrize(
    ("response", "said", "retryable", "wait"),
    [
        (refusal(401, "Incorrect API key: sk-secret"), "key was refused", False, None),
        (refusal(429, "Slow down", retry_after="7"), "Slow down", True, 7),
        (refusal(429, "No credit", "insufficient_quota"), "No credit", False, None),
        (refusal(404, "No such model"), "No such model", False, None),
        (refusal(503, "Loading model"), "Loading model", True, None),
    ],
)
async def test_refusals(path, response, said, retryable, wait):
    kind, use = USES[path]
    async with open_http_server() as server:
        server.script[path] = [response]
        async with opened(kind(base_url=server.url, api_key="sk-secret")) as provider:
            with pytest.raises(ProviderError, match=said) as caught:
                await use(provider)
            assert len(server.requests[path]) == 1
            assert await use(provider)
    assert (caught.value.retryable, caught.value.retry_after) == (retryable, wait)
    assert "sk-secret" not in f"{caught.value} {provider!r}"


@pytest.mark.parametrize("path", USES)
async def test_openais_key_goes_to_another_host_only_when_asked(path, monkeypatch):
    kind, use = USES[path]
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    async with open_http_server() as server:
        server.script[path] = [refusal(401, "Who are you?")]
        async with opened(kind(base_url=server.url)) as provider:
            with pytest.raises(ProviderError, match="an API key is needed; set api_key_env"):
                await use(provider)
        async with opened(kind(base_url=server.url, api_key_env="OPENAI_API_KEY")) as provider:
            await use(provider)
    assert [each.get("authorization") for each in server.headers] == [None, "Bearer sk-secret"]


@pytest.mark.parametrize("kind", [OpenAILLM, OpenAISTT, OpenAITTS, OpenAIRealtime])
async def test_a_missing_key_or_a_wrong_setting_is_named(kind, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    async with open_runtime() as runtime:
        with pytest.raises(ConfigError, match="set OPENAI_API_KEY"):
            await kind().prepare(runtime)
    with pytest.raises(ConfigError, match="Did you mean 'language'"):
        kind(langauge="de")


@pytest.mark.parametrize("ending", ["", "/", "/v1/", "/v1/chat/completions", "/v1?version=2"])
async def test_the_address_may_be_written_in_any_usual_way(ending):
    async with open_http_server() as server:
        async with opened(OpenAILLM(base_url=server.url.removesuffix("/v1") + ending)) as llm:
            await generate(llm)
        query = "?version=2" * ("?" in ending)
        assert server.headers[0][":target"] == f"/v1/chat/completions{query}"


async def test_a_server_that_is_down_or_serves_pages_is_named():
    with trio.socket.socket() as closed:
        await closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        async with opened(OpenAILLM(base_url=f"http://{host}")) as llm:
            with pytest.raises(ProviderError, match=f"cannot reach {host}"):
                await generate(llm)
    async with open_http_server() as server, opened(OpenAILLM(base_url=server.url)) as llm:
        server.script["chat/completions"] = [stream(b"<html>", kind="text/html")]
        with pytest.raises(ProviderError, match="check base_url"):
            await generate(llm)


@pytest.fixture
def tls(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return context


async def test_tls_is_warmed_at_the_start_and_again_after_a_cancel(tls):
    async with open_http_server(tls=tls) as server, opened(OpenAILLM(base_url=server.url)) as llm:
        pool = llm._client._http._transport._pool
        server.script["chat/completions"] = [stream(HANG)]
        await until(lambda: any(each.is_idle() for each in pool.connections))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(generate, llm)
            await until(lambda: server.requests["chat/completions"])
            nursery.cancel_scope.cancel()
        await until(lambda: any(each.is_idle() for each in pool.connections))
        await generate(llm)
        assert (server.connections, len(server.requests["models"])) == (2, 2)


async def test_certificates_are_loaded_once_and_off_the_loop(monkeypatch):
    on_loop, create = [], ssl.create_default_context

    def counted(*args, **kwargs):
        on_loop.append(trio.lowlevel.in_trio_task())
        return create(*args, **kwargs)

    monkeypatch.setattr(ssl, "create_default_context", counted)
    async with open_http_server() as server, open_runtime() as runtime:
        for kind, use in USES.values():
            provider = kind(base_url=server.url)
            await provider.prepare(runtime)
            async with provider.open(CallContext(runtime, "call", [])) as serving:
                await use(serving)
    assert on_loop == [False]


def test_neither_the_sdk_nor_a_local_model_is_imported():
    code = "import sys, trio_agent.providers.openai; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"openai", "onnxruntime", "tokenizers", "huggingface_hub"} & set(modules)
