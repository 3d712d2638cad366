"""The three LLM protocols, each against a server that refuses what its vendor refuses."""

import json
import random
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
import trio
from attrs import evolve
from openai_driving import CLOCK, assistant, generate, only, opened, text_of, until, user
from openai_http_server import DROP, HANG, open_http_server, sse, stream
from pydantic import BaseModel, Field
from test_hosted_conversations import FIRST, LONG, SECOND, Caller
from vendor_llms import SKIP, THOUGHT, Chat, Claude, Gemini
from vendor_servers import KEY

from trio_agent import Agent, Graph, function_tool, open_session
from trio_agent.actors.errors import ConfigError, ContextOverflowError, ProviderError
from trio_agent.actors.messages.chat import (
    STILL_RUNNING,
    AgentHandoff,
    ChatMessage,
    FunctionCall,
    FunctionCallOutput,
    LLMRequest,
    ProviderData,
    Usage,
)
from trio_agent.providers.compatible import VENDORS
from trio_agent.providers.registry import build_stage
from trio_agent.providers.scripted import ScriptedSTT
from trio_agent.testing.conformance import check_llm

SERVERS = {"openai": Chat, "anthropic": Claude, "google": Gemini}
each_protocol = pytest.mark.parametrize("name", SERVERS)


def make(use, server=None, **settings):
    address = {"base_url": server.url, "api_key": KEY} if server else {}
    return build_stage("llm", {"use": use, **address, **settings})[0]


@asynccontextmanager
async def connected(name, **settings):
    async with open_http_server(kind=SERVERS[name]) as server:
        async with opened(make(name, server, **settings)) as llm:
            yield server, llm
        assert server.refused == []


@each_protocol
async def test_conformance(name):
    async with open_http_server(kind=SERVERS[name]) as server:
        await check_llm(make(name, server), promptly=5)
    assert server.refused == []


@each_protocol
async def test_reasoning_is_counted_and_sent_back_but_never_spoken(name):
    settings = {"thinking_budget": 1024} if name == "anthropic" else {}
    async with connected(name, **settings) as (server, llm):
        chunks = await generate(llm, user("A table?"), tools=(CLOCK,))
        (call,), (usage,) = only(FunctionCall, chunks), only(Usage, chunks)
        history = user("A table?"), assistant("One"), call, FunctionCallOutput(call.call_id, "Yes.")
        assert text_of(await generate(llm, *history, tools=(CLOCK,))) == "Yes."
    assert (text_of(chunks), call.name, call.arguments) == ("One moment.", "clock", "{}")
    assert evolve(usage, cache_write_tokens=0) == Usage(100, 20, 60, reasoning_tokens=5)
    (signature,) = server.signed.values()
    assert (THOUGHT if name == "openai" else signature) in json.dumps(server.requests[1])


@each_protocol
async def test_each_fault_is_named_and_says_whether_to_retry(name):
    async with connected(name) as (server, llm):
        begun = server.answer("Well then now")[:-3]
        faults = [
            (server.error(429, "Slow down", retry_after_ms="1500"), "Slow down", True),
            (server.error(503, "Never", x_should_retry="false"), "Never", False),
            (stream(*begun, server.error_event()), "on fire", True),
            (stream(*begun), "broke off", True),
            (stream(*begun, DROP), "lost the connection", True),
            (stream(*server.answer("")), "no text and no tool call", True),
            (stream(*server.answer("", stop="length")), "token limit", False),
            (stream(*server.answer("Well", stop="length")), "token limit", False),
            (stream(*server.answer("Well", stop="blocked")), "content filter", False),
        ]
        for response, said, retryable in faults:
            server.script, chunks = [response], []
            with pytest.raises(ProviderError, match=said) as caught:
                await generate(llm, chunks=chunks)
            assert caught.value.retryable == retryable, said
            assert caught.value.retry_after == (1.5 if said == "Slow down" else None)
        assert only(Usage, chunks)[0].completion_tokens == 20
        server.script = [server.error(400, server.too_long)]
        with pytest.raises(ContextOverflowError) as caught:
            await generate(llm)
        assert caught.value.limit == 8192
    async with connected(name, api_key="wrong-key") as (server, llm):
        with pytest.raises(ProviderError, match="API key was refused") as caught:
            await generate(llm)
    assert not caught.value.retryable and "wrong-key" not in str(caught.value)


@each_protocol
async def test_the_users_own_limit_may_end_words_but_not_a_call(name):
    async with connected(name, max_tokens=5) as (server, llm):
        server.script = [
            stream(*server.answer("Well", c, "length")) for c in (None, ("a", "clock", "c2ln"))
        ]
        assert text_of(await generate(llm)) == "Well"
        with pytest.raises(ProviderError, match="token limit"):
            await generate(llm, tools=(CLOCK,))


@each_protocol
async def test_a_stalled_reply_is_cancelled_and_its_connection_closed(name):
    async with connected(name) as (server, llm):
        server.script, chunks = [stream(*server.answer("Well then")[:-3], HANG)], []
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: generate(llm, chunks=chunks))
            await until(lambda: text_of(chunks))
            nursery.cancel_scope.cancel()
        await until(lambda: not server.open_connections)
    # Only Anthropic counts the prompt before it answers.
    assert [each.prompt_tokens for each in only(Usage, chunks)] == [100] * (name == "anthropic")


def random_history(chance):
    items, waiting = [ChatMessage("system", "Be kind.")] * chance.randint(0, 1), []
    foreign = {"another/model": [{"type": "thinking", "signature": "not yours"}]}
    for count in range(chance.randint(0, 12)):
        kind = chance.choice(["user", "assistant", "system", "call", "call", "result", "handoff"])
        if kind == "call":
            call_id = chance.choice(["c", "functions.a:", "x" * 70]) + str(count)
            name, arguments = (
                chance.choice(["clock", "no such", ""]),
                chance.choice(["{}", "{oo", "[]"]),
            )
            items.append(FunctionCall(name, arguments, call_id, provider_data=foreign))
            waiting.append(call_id)
        elif kind == "result" and waiting:
            output = chance.choice(["", "noon", STILL_RUNNING])
            items.append(FunctionCallOutput(waiting.pop(0), output, chance.random() < 0.3))
        elif kind == "handoff":
            items.append(AgentHandoff("A", "B"))
        elif kind != "result":
            items.append(ChatMessage(kind, chance.choice(["", " ", "Hm."]), chance.random() < 0.3))
    return [*items, *(FunctionCallOutput(each, STILL_RUNNING) for each in waiting)]


@pytest.mark.parametrize(
    ("name", "settings"),
    [*((name, {}) for name in SERVERS), ("anthropic", {"thinking_budget": 1024})],
)
def test_no_history_is_refused(name, settings):
    llm, server = make(name, **settings), SERVERS[name]("", [])
    for seed in range(150):
        chance = random.Random(seed)
        request = LLMRequest(
            tuple(random_history(chance)),
            chance.choice([(), (CLOCK,)]),
            chance.choice([None, "Be brief."]),
            tool_choice=chance.choice(["auto", "required", "none"]),
        )
        payload = llm.payload(request)
        server.read(payload, {"anthropic-version": "2026-10-21"})
        assert "not yours" not in json.dumps(payload)


class Booking(BaseModel):
    class Guest(BaseModel):
        minimum: int = Field(ge=1)

    guests: list[Guest]


@each_protocol
async def test_a_tool_can_be_required_or_forbidden_and_an_answer_given_a_schema(name):
    schema = Booking.model_json_schema()
    async with connected(name) as (server, llm):
        for choice in ("required", "none"):
            await generate(llm, tools=(CLOCK,), tool_choice=choice)
        await generate(llm, response_schema=schema)
    required, forbidden, shaped = server.requests
    if name == "openai":
        assert (required["tool_choice"], forbidden["tool_choice"]) == ("required", "none")
        assert shaped["response_format"]["json_schema"]["schema"] == schema
    elif name == "google":
        modes = [r["toolConfig"]["functionCallingConfig"]["mode"] for r in (required, forbidden)]
        assert (modes, shaped["generationConfig"]["responseJsonSchema"]) == (
            ["ANY", "NONE"],
            schema,
        )
    else:
        assert [r["tool_choice"]["type"] for r in (required, forbidden)] == ["any", "none"]
        guest = shaped["output_config"]["format"]["schema"]["$defs"]["Guest"]
        assert guest["additionalProperties"] is False
        assert guest["properties"]["minimum"]["description"] == '{"minimum": 1}'


@pytest.mark.parametrize(
    ("use", "key", "expected"),
    [
        ("anthropic", "thinking", {"type": "disabled"}),
        ("anthropic/claude-sonnet-5", "thinking", {"type": "disabled"}),
        ("anthropic/claude-sonnet-5-5", "thinking", {"type": "between_tools"}),
        ("anthropic/claude-haiku-5-5", "output_config", {"effort": "low"}),
        ("anthropic/claude-opus-5-5", "thinking", None),
        ("anthropic", "cache_control", {"type": "ephemeral"}),
        ("google", "generationConfig", {"thinkingConfig": {"thinkingLevel": "MINIMAL"}}),
        (
            "google/gemini-3.7-flash",
            "generationConfig",
            {"thinkingConfig": {"thinkingLevel": "LOW"}},
        ),
        ("google/gemini-2.5-flash", "generationConfig", {"thinkingConfig": {"thinkingBudget": 0}}),
        ("openai/gpt-5.6-luna", "reasoning_effort", "none"),
        ("openrouter/openai/gpt-6-sol", "reasoning_effort", "none"),
        ("openai", "reasoning_effort", None),
    ],
)
def test_each_model_gets_its_fastest_settings(use, key, expected):
    assert make(use).payload(LLMRequest((user("Hi"),), (CLOCK,))).get(key) == expected


@pytest.mark.parametrize(
    ("name", "said", "gone"),
    [
        ("anthropic", "thinking.type disabled is not supported", '"thinking"'),
        ("anthropic", "tool_choice: any is not supported", '"any"'),
        ("google", "Thinking level MINIMAL is not supported", "thinkingConfig"),
        ("openai", "Function tools with reasoning_effort are not supported", '"low"'),
    ],
)
async def test_what_a_new_model_refuses_is_left_out_once(name, said, gone):
    settings = {"reasoning_effort": "low"} if name == "openai" else {}
    async with connected(name, **settings) as (server, llm):
        server.script = [server.error(400, said)]
        assert text_of(await generate(llm, tools=(CLOCK,), tool_choice="required"))
    assert [gone in json.dumps(each) for each in server.requests] == [True, False]


async def test_a_texts_signature_goes_back_unless_the_text_was_cut():
    async with connected("google") as (server, llm):
        (signed,) = only(ProviderData, await generate(llm))
        for cut in (False, True):
            reply = assistant("Hello", interrupted=cut, provider_data=signed.data)
            await generate(llm, user("Hi"), reply, user("Bye"))
        server.script = [stream(sse({"promptFeedback": {"blockReason": "SAFETY"}}))]
        with pytest.raises(ProviderError, match=r"content filter .*\(SAFETY\)"):
            await generate(llm)
    assert ["dGV4dA==" in json.dumps(each) for each in server.requests[1:3]] == [True, False]


def test_compatible_servers_get_what_they_need_of_another_vendors_call():
    items = (
        user("Hi"),
        FunctionCall("clock", "{}", "toolu_01"),
        FunctionCallOutput("toolu_01", "noon"),
    )

    def step(use):
        return make(use).payload(LLMRequest(items))["messages"][1:]

    call, result = step("mistral/small")
    assert (
        len(result["tool_call_id"]) == 9 and call["tool_calls"][0]["id"] == result["tool_call_id"]
    )
    assert step("deepseek/deepseek-chat")[0]["reasoning_content"] == ""
    (call,) = step("livekit/google/gemini-3.5-flash")[0]["tool_calls"]
    assert call["extra_content"] == {"google": {"thought_signature": SKIP}}
    assert step("groq/llama")[0].keys() == {"role", "content", "tool_calls"}


@pytest.mark.parametrize(
    ("use", "settings", "complaint"),
    [
        ("anthropic", {"temperature": 0.2}, "no setting 'temperature'"),
        ("anthropic", {"thinking_budget": 2000, "max_tokens": 100}, "under max_tokens"),
        ("google", {"thinking_level": "low", "thinking_budget": 0}, "not both"),
        ("groq", {}, "write groq/MODEL"),
        ("azure/mine", {}, "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_a_bad_setting_names_its_cause(use, settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        make(use, **settings)


@pytest.mark.parametrize("first", range(3))
async def test_a_call_with_a_tool_and_a_barge_in_fails_over_through_all_three(
    autojump_clock, first
):
    """One vendor makes the call, the next tells its result and is cut, and the third goes on."""
    names = [*SERVERS, *SERVERS][first : first + 3]

    @function_tool
    async def find_table() -> str:
        """Look for a table."""
        servers[0].down = True
        return LONG

    async with AsyncExitStack() as stack:
        servers = [
            await stack.enter_async_context(open_http_server(["Three."], kind=SERVERS[n]))
            for n in names
        ]
        for name, server in zip(names, servers, strict=True):
            # Building an SDK's validators takes real seconds, which must not fall inside the call.
            server.read(make(name).payload(LLMRequest(())), {"anthropic-version": "2026-10-21"})
            server.answer("Warm.")
        settings = {"anthropic": {"thinking_budget": 1024}}
        graph = Graph(
            vad="energy",
            stt=ScriptedSTT(says=[FIRST, SECOND], aligned=True),
            llm=[make(n, s, **settings.get(n, {})) for n, s in zip(names, servers, strict=True)],
            tts="scripted",
            turn_model=None,
            overlap=None,
        )
        agent, caller = Agent("Be kind.", tools=[find_table]), Caller(0.4, FIRST, 9, SECOND, 6)
        async with open_session(agent, caller, graph) as session:
            async for event in session.events():
                if event.type == "agent_transcript" and "Certainly" in event.text:
                    servers[1].down = True
    assert [server.refused for server in servers] == [[], [], []]
    *_, cut, _, last = (item for item in event.history if item.type == "message")
    assert cut.interrupted and LONG.startswith(cut.text) and last.text == "Three."
    assert cut.text in json.dumps(servers[2].requests[-1])
    used = {each.provider: each for each in session.usage.models if each.stage == "llm"}
    for llm, server in zip(graph.providers["llm"], servers, strict=True):
        assert used[llm.label].requests == len(server.requests)
        assert used[llm.label].cached_tokens >= 60


@pytest.mark.parametrize("use", [*(f"{name}/model" for name in VENDORS), "azure/mine", "livekit"])
async def test_conformance_of_the_names_for_openais_protocol(use):
    secret = {"api_secret": "s" * 32} if use == "livekit" else {}
    async with open_http_server() as server:
        await check_llm(make(use, server, **secret), promptly=5)
    assert all(each["authorization"].startswith("Bearer ") for each in server.headers)
