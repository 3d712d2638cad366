import pytest
from openai_http_server import open_http_server
from openai_realtime_server import open_realtime_server
from tone_speech import utter

from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.providers.openai import OpenAILLM, OpenAIRealtime, OpenAISTT, OpenAITTS
from trio_agent.testing.conformance import check_llm, check_stt, check_tts

HEARING = {"speech": AudioFrame(utter("what time is it"), 16000), "says": "what time is it"}


@pytest.mark.parametrize(
    ("open_server", "kind", "model", "check"),
    [
        (open_http_server, OpenAILLM, None, check_llm),
        (open_http_server, OpenAISTT, None, check_stt),
        (open_http_server, OpenAISTT, "whisper-1", check_stt),
        (open_http_server, OpenAITTS, None, check_tts),
        (open_realtime_server, OpenAITTS, "gpt-realtime-2.1-mini", check_tts),
        (open_realtime_server, OpenAIRealtime, None, check_stt),
        (open_realtime_server, OpenAIRealtime, None, check_llm),
        (open_realtime_server, OpenAIRealtime, None, check_tts),
    ],
)
async def test_conformance(open_server, kind, model, check):
    async with open_server() as server:
        provider = kind(base_url=server.url, model=model)
        await check(provider, promptly=5, **(HEARING if check is check_stt else {}))
