import random

import pytest
import trio
from openai_driving import CLOCK, assistant, generate, only, opened, text_of, until, user
from openai_http_server import (
    DONE,
    DROP,
    HANG,
    answer,
    check_strict_template,
    check_tool_rule,
    chunk,
    open_http_server,
    sse,
    stream,
)

from trio_agent.actors.errors import ProviderError
from trio_agent.actors.messages.chat import (
    STILL_RUNNING,
    ChatMessage,
    FunctionCall,
    FunctionCallOutput,
    LLMRequest,
    Usage,
)
from trio_agent.providers.openai import OpenAILLM
from trio_agent.providers.openai._history import chat_messages
from trio_agent.providers.openai._thinking import ThoughtFilter

CHAT = "chat/completions"


async def chunks_from(*pieces, kind="text/event-stream", history=(), **settings):
    async with open_http_server() as server:
        server.script[CHAT] = [stream(*pieces, kind=kind)]
        async with opened(OpenAILLM(base_url=server.url, **settings)) as llm:
            return await generate(llm, *history, tools=(CLOCK,))


def part(index=None, id=None, name=None, arguments=None):
    call = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
    return sse({"choices": [{"delta": {"tool_calls": [call]}}]})


async def test_answers_stream_over_one_connection():
    async with open_http_server(["One.", "Two more."]) as server:
        async with opened(OpenAILLM(base_url=server.url)) as llm:
            assert await generate(llm) == ["One. ", Usage(7, 1)]
            assert await generate(llm) == ["Two ", "more. ", Usage(7, 2)]
        assert server.connections == 1


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
async def test_any_split_of_the_bytes_and_unknown_lines_change_nothing(ending):
    text = "Grüß\u2028dich 世界"
    odd = b': ping\n\nevent: news\ndata: {"object": "news"}\n\ndata: 7\n\ndata:\n\n'
    data = (odd + chunk(content=text) + chunk("stop") + b"data:[DONE]").replace(b"\n", ending)
    assert await chunks_from(*(bytes([byte]) for byte in data)) == [text]


A, B = '{"city": "Oslo"}', '{"city": "Rome"}'
DIALECTS = {
    "openai, interleaved": [
        *(part(0, "a", "w", ""), part(1, "b", "w", ""), part(0, arguments=A[:5])),
        *(part(1, arguments=B), part(0, arguments=A[5:])),
    ],
    "ollama, whole": [part(0, "a", "w", A), part(1, "b", "w", B)],
    "old ollama, one index": [part(0, "a", "w", A), part(0, "b", "w", B)],
    "id and name repeated": [
        part(0, "a", "w", A[:5]),
        part(0, "a", "w", A[5:]),
        part(1, "b", "w", B),
    ],
    "no index": [part(None, "a", "w", A[:5]), part(arguments=A[5:]), part(None, "b", "w", B)],
    "no id, one index": [part(0, "", "w", A), part(0, "", "w", B)],
    "one id for all": [part(0, "a", "w", A), part(1, "a", "w", B)],
    "objects": [part(0, "a", "w", {"city": "Oslo"}), part(1, "b", "w", {"city": "Rome"})],
}


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_parallel_calls_come_whole(dialect):
    calls = only(FunctionCall, await chunks_from(*DIALECTS[dialect], chunk("stop"), DONE))
    assert [(call.name, call.arguments) for call in calls] == [("w", A), ("w", B)]
    assert len({call.call_id for call in calls} - {""}) == 2


async def test_a_call_keeps_its_id_unless_the_history_has_it():
    history = (user("Hi"), FunctionCall("w", call_id="a"), FunctionCallOutput("a", "ok"))
    chunks = await chunks_from(part(0, "a", "w"), part(1, "b", "w"), DONE, history=history)
    first, second = only(FunctionCall, chunks)
    assert (first.call_id != "a", second.call_id, first.arguments) == (True, "b", "{}")


@pytest.mark.parametrize(
    "thought",
    [
        chunk(reasoning="hm"),
        chunk(reasoning_content="hm", content=None),
        chunk(content="<think>hm</think>"),
        sse({"choices": [{"delta": {"content": [{"type": "thinking", "thinking": []}]}}]}),
    ],
)
async def test_reasoning_is_a_sign_of_life_and_no_more(thought):
    assert await chunks_from(thought, chunk(content="Yes."), DONE) == ["", "Yes."]


async def test_a_template_may_have_opened_the_thought():
    pieces = chunk(content="hm"), chunk(content="</think>Yes."), DONE
    assert await chunks_from(*pieces, starts_thinking=True) == ["", "Yes."]


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("<think>a < b</think>1 < 2 [sic]<thinking>c</thinking>, so <th", "1 < 2 [sic], so <th"),
        ("[THINK]a[/THINK]Yes.</think> <<think>never closed</thi", "Yes. <"),
    ],
)
def test_think_tags_may_be_split_anywhere(text, spoken):
    for first in range(len(text)):
        for second in range(first, len(text)):
            thoughts, pieces = ThoughtFilter(), (text[:first], text[first:second], text[second:])
            assert "".join(map(thoughts.push, pieces)) + thoughts.flush() == spoken


async def test_a_refusal_is_spoken_and_an_unstreamed_answer_is_taken():
    assert await chunks_from(chunk(refusal="No."), DONE) == ["No."]
    whole = b'{"choices": [{"message": {"content": "Yes."}, "finish_reason": "stop"}]}'
    assert await chunks_from(whole, kind="application/json") == ["Yes."]


@pytest.mark.parametrize(
    ("pieces", "said", "retryable"),
    [
        ([sse({"error": {"message": "busy", "type": "server_error"}}), DONE], "busy", True),
        ([sse({"error": "out of memory"})], "out of memory", True),
        ([sse({"object": "error", "message": "too long", "code": 400})], "too long", False),
        ([b'error: {"code": 400, "message": "no room"}\n\n', DONE], "no room", False),
        ([sse({"choices": [{"finish_reason": "error"}]}), DONE], "gave up", True),
        ([part(0, "a", "w", "{")], "broke off", True),
        ([DROP], "lost the connection", True),
        ([b'data: {"choices": [\n\n'], "could not be read", True),
        ([b"x" * (1 << 19)] * 3, "too long", True),
    ],
)
async def test_faults_inside_the_stream(pieces, said, retryable):
    with pytest.raises(ProviderError, match=said) as caught:
        await chunks_from(chunk(content="So"), *pieces)
    assert caught.value.retryable == retryable


async def test_a_finished_answer_does_not_wait_for_the_server_to_close():
    assert text_of(await chunks_from(*answer("Yes."), HANG)) == "Yes. "


async def test_cancelling_closes_the_request_and_the_next_one_works():
    async with open_http_server(["Next."]) as server, opened(OpenAILLM(base_url=server.url)) as llm:
        server.script[CHAT], chunks = [stream(chunk(content="So"), HANG)], []
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: generate(llm, chunks=chunks))
            await until(lambda: chunks)
            nursery.cancel_scope.cancel()
        await until(lambda: server.open_connections == 0)
        assert text_of(await generate(llm)) == "Next. "


async def test_settings_reach_the_server_and_tool_settings_only_with_tools():
    settings = {"temperature": 0.2, "max_tokens": 9, "parallel_tool_calls": False}
    async with open_http_server() as server:
        provider = OpenAILLM(
            base_url=server.url, model="m", language="de", extra={"top_k": 4}, **settings
        )
        async with opened(provider) as llm:
            await generate(llm, tools=(CLOCK,))
            await generate(llm)
    first, second = server.requests[CHAT]
    assert first.items() >= (settings | {"model": "m", "top_k": 4}).items()
    assert first["tools"][0]["function"]["name"] == "clock"
    assert first["messages"][0]["content"].endswith("tag is de.")
    assert not second.keys() & {"tools", "parallel_tool_calls"}


def test_openai_itself_gets_its_own_names_and_real_system_messages():
    payload = OpenAILLM(max_tokens=9).payload(LLMRequest((user("Hi"),), instructions="Be brief."))
    assert payload["max_completion_tokens"] == 9 and "max_tokens" not in payload
    assert payload["messages"][-1] == {"role": "system", "content": "Be brief."}


def test_a_late_result_moves_beside_its_call_and_is_pointed_out():
    items = (
        *(user("Book it"), assistant("One moment."), FunctionCall("book", "{oops", "a")),
        *(FunctionCall("pay", "{}", "b"), user("Well?"), FunctionCallOutput("b", STILL_RUNNING)),
        *(assistant("Soon."), FunctionCallOutput("a", "booked")),
    )
    messages = chat_messages(LLMRequest(items), strict_roles=False)
    assert [(message["role"], message["content"]) for message in messages] == [
        ("user", "Book it"),
        ("assistant", "One moment."),
        ("tool", "booked"),
        ("tool", STILL_RUNNING),
        ("user", "Well?"),
        ("assistant", "Soon."),
        ("system", "The result of book, shown above, arrived only now."),
    ]


def random_history(rng):
    items, running = [], []
    for number in range(rng.randrange(12)):
        kind = rng.choice(["system", "user", "assistant", "call", "output"])
        if kind == "call":
            running.append(FunctionCall("f", rng.choice(["", "{", "[]", "{}"])))
            items.append(running[-1])
        elif kind == "output" and running:
            call = running.pop(rng.randrange(len(running)))
            items.append(FunctionCallOutput(call.call_id, f"<{number}>"))
        elif kind != "output":
            items.append(ChatMessage(kind, rng.choice([f"<{number}>"] * 5 + [""])))
    return (*items, *(FunctionCallOutput(call.call_id, STILL_RUNNING) for call in running))


@pytest.mark.parametrize("strict", [False, True])
def test_any_history_obeys_the_rules_and_loses_nothing(strict):
    for seed in range(1000):
        rng = random.Random(seed)
        request = LLMRequest(random_history(rng), instructions=rng.choice([None, "<last>"]))
        messages = chat_messages(request, strict_roles=strict)
        check_tool_rule(messages)
        if strict:
            check_strict_template(messages)
        shown = " ".join(message["content"] for message in messages)
        for item in request.items:
            text = getattr(item, "text", None) or getattr(item, "output", "")
            assert not text.startswith("<") or shown.count(text) == 1
        assert not request.instructions or shown.rfind("<") == shown.find("<last>")
