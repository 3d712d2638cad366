"""The LLM against a real llama-server with a real model."""

import json
import shutil

import pytest
import trio
from gguf_models import cached_gguf
from llama_server import running_llama_server
from openai_driving import CLOCK, assistant, generate, only, opened, text_of, until, user

from trio_agent.actors.errors import ProviderError
from trio_agent.actors.messages.chat import ChatMessage, FunctionCall, FunctionCallOutput, Usage
from trio_agent.providers.openai import OpenAILLM

pytestmark = [
    pytest.mark.models,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH"),
]

# The model's own format, with tools in Hermes's form,
# and with the demands that Gemma's and Mistral's templates make.
STRICT_TEMPLATE = """
{%- set turn = namespace(user=true) -%}
{%- if tools -%}{{ '<|im_start|>system\\n' + tools | tojson + '<|im_end|>\\n' }}{%- endif -%}
{%- for message in messages -%}
  {%- if message.role == 'system' -%}
    {%- if not loop.first -%}{{ raise_exception('System message must be first') }}{%- endif -%}
  {%- elif message.role != 'tool' and not message.tool_calls -%}
    {%- if (message.role == 'user') != turn.user -%}
      {{ raise_exception('Roles must alternate') }}
    {%- endif -%}
    {%- set turn.user = not turn.user -%}
  {%- endif -%}
  {{- '<|im_start|>' + message.role + '\\n' + (message.content or '') -}}
  {%- for call in message.tool_calls or [] -%}
    {{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' -}}
    {{- call.function.arguments | tojson -}}{{- '}\\n</tool_call>' -}}
  {%- endfor -%}
  {{- '<|im_end|>\\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}{{ '<|im_start|>assistant\\n' }}{%- endif -%}
"""
QUESTION = user("What is the capital of France?")


@pytest.fixture(scope="module")
def url(request, tmp_path_factory):
    model, folder = (
        cached_gguf(request.config.cache.mkdir("gguf")),
        tmp_path_factory.mktemp("llama"),
    )
    (folder / "strict.jinja").write_text(STRICT_TEMPLATE)
    options = "--chat-template-file", folder / "strict.jinja", "--api-key", "sesame"
    with running_llama_server(model, folder, *options) as address:
        yield address


def llama(url, **settings):
    defaults = {"api_key": "sesame", "temperature": 0, "max_tokens": 12}
    return opened(OpenAILLM(base_url=url, **defaults | settings))


async def test_an_answer_streams_is_cut_and_the_next_one_comes(url):
    async with llama(url, max_tokens=900, extra={"ignore_eos": True}) as llm:
        chunks = []
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: generate(llm, user("Tell a story."), chunks=chunks))
            await until(lambda: chunks)
            nursery.cancel_scope.cancel()
    async with llama(url) as llm:
        chunks = await generate(llm, QUESTION)
    assert "Paris" in text_of(chunks) and len(chunks) > 3
    assert isinstance(chunks[-1], Usage) and 0 < chunks[-1].completion_tokens <= 12


async def test_a_strict_template_takes_a_calls_untidy_history(url):
    history = (
        *(ChatMessage("system", "Be brief."), assistant("Hello!"), user("Time?")),
        *(FunctionCall("clock", "{oops", "a"), user("Never mind."), QUESTION),
        FunctionCallOutput("a", "noon"),
    )
    fields = {"instructions": "Name the city."}
    async with llama(url, max_tokens=3) as llm:
        assert text_of(await generate(llm, *history, **fields))
    async with llama(url, strict_roles=False) as llm:
        with pytest.raises(ProviderError, match=r"must alternate|must be first"):
            await generate(llm, *history, **fields)


async def test_a_forced_call_comes_whole_and_its_result_is_taken(url):
    # So small a model calls a tool only by copying examples.
    history = [user("Time?")]
    for each in "abc":
        history += [FunctionCall("clock", "{}", each), FunctionCallOutput(each, "noon")]
        history += [assistant("It is noon."), user("Time?")]
    async with llama(url, max_tokens=60, extra={"tool_choice": "required"}) as llm:
        (call,) = only(FunctionCall, await generate(llm, *history, tools=(CLOCK,)))
    assert (call.name, json.loads(call.arguments)) == ("clock", {})
    async with llama(url, max_tokens=3) as llm:
        assert text_of(
            await generate(llm, *history, call, FunctionCallOutput(call.call_id, "noon"))
        )


async def test_a_wrong_key_and_an_overlong_history_are_final(url):
    for settings, text, said in [
        ({"api_key": "no"}, "Hi", "refused"),
        ({}, "a " * 2000, "context"),
    ]:
        async with llama(url, **settings) as llm:
            with pytest.raises(ProviderError, match=said) as caught:
                await generate(llm, user(text))
        assert not caught.value.retryable
