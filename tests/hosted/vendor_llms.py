"""Stand-ins for the three LLM protocols. Each refuses what its vendor refuses, and signs calls.

All three have one mind: it calls the first tool when it is asked about a table or a code word,
repeats a result, and otherwise says the next of its `replies`.
"""

import base64
import json
import re
from collections.abc import Iterator
from functools import cache

from anthropic.types import RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google.genai import types
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai_http_server import DONE, HTTPServer, check_tool_rule, chunk, refusal, sse, stream
from pydantic import TypeAdapter
from vendor_servers import KEY

SKIP = base64.b64encode(b"skip_thought_signature_validator").decode()
THOUGHT = "They want a secret."
adapter = cache(TypeAdapter)


def read_all(checked):
    """Pydantic checks an iterable only as it is read."""
    if isinstance(checked, dict | list | Iterator):
        for each in checked.values() if isinstance(checked, dict) else checked:
            read_all(each)


class LLMServer(HTTPServer):
    def __init__(self, url, replies):
        super().__init__(url.removesuffix("/v1"), replies)
        self.script, self.requests, self.refused, self.signed = [], [], [], {}
        self.down = False

    def _respond(self, head, body):
        headers = {name.decode(): value.decode() for name, value in head.headers}
        self.headers.append(headers | {":target": head.target.decode()})
        if not self.allows(headers):
            return self.bad_key(headers)
        self.requests.append(request := json.loads(body))
        try:
            assert re.search(self.path, head.target.decode()), "no such path"
            said, result, tools = self.read(request, headers)
        except (AssertionError, ValueError) as error:
            self.refused.append(str(error))
            return self.error(400, str(error))
        if self.script or self.down:
            return self.script.pop(0) if self.script else self.error(503, "Overloaded")
        if tools and result is None and re.search("table|code word", said):
            call_id = self.call_id.format(len(self.requests))
            self.signed[call_id] = base64.b64encode(f"signed {call_id}".encode()).decode()
            return stream(*self.answer("One moment.", (call_id, tools[0], self.signed[call_id])))
        return stream(
            *self.answer(result or (self.replies.pop(0) if self.replies else "Hello there."))
        )

    def allows(self, headers):
        return headers.get("authorization") == f"Bearer {KEY}"

    def bad_key(self, headers):
        return self.error(401, f"Bad key: {headers.get('authorization')}")


class Chat(LLMServer):
    """As DeepSeek does, it wants its reasoning back, and no field of another vendor's."""

    path, call_id = "^/v1/chat/completions$", "functions.call:{}"
    too_long = "This model's maximum context length is 8192 tokens."
    stops = {"length": "length", "blocked": "content_filter", "normal": "stop"}  # noqa: RUF012

    def error(self, status, message, **headers):
        return refusal(status, message, **headers)

    def error_event(self):
        return sse({"error": {"message": "on fire", "type": "server_error"}})

    def read(self, request, headers):
        read_all(adapter(CompletionCreateParamsStreaming).validate_python(request))
        check_tool_rule(messages := request["messages"])
        for message in messages:
            assert message.keys() <= {
                "role",
                "content",
                "tool_calls",
                "tool_call_id",
                "reasoning_content",
            }
            for call in message.get("tool_calls", ()):
                assert call.keys() == {"id", "type", "function"} and len(call["id"]) <= 40
        last = messages[-1]
        tools = [tool["function"]["name"] for tool in request.get("tools", ())]
        return last["content"], last["content"] if last["role"] == "tool" else None, tools

    def answer(self, text, call=None, stop="normal"):
        events = [sse({"choices": [{"delta": {"reasoning_content": THOUGHT}}]})]
        events += [chunk(content=word) for word in re.findall(r"\S+\s*", text)]
        if call:
            first = {"index": 0, "id": call[0], "function": {"name": call[1], "arguments": "{"}}
            events += [
                chunk(tool_calls=[first]),
                chunk(tool_calls=[{"index": 0, "function": {"arguments": "}"}}]),
            ]
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        usage |= {"prompt_tokens_details": {"cached_tokens": 60}}
        usage |= {"completion_tokens_details": {"reasoning_tokens": 5}}
        return [*events, chunk(self.stops[stop]), chunk(usage=usage), DONE]


class Claude(LLMServer):
    path, call_id = "^/v1/messages$", "toolu_{}"
    too_long = "prompt is too long: 9000 tokens > 8192 maximum"
    stops = {"length": "max_tokens", "blocked": "refusal", "normal": "end_turn"}  # noqa: RUF012

    def error(self, status, message, **headers):
        return refusal(status, message, **headers)

    def error_event(self):
        return sse({"type": "error", "error": {"type": "overloaded_error", "message": "on fire"}})

    def read(self, request, headers):
        assert headers["anthropic-version"] == "2026-10-21"
        assert request.keys() <= MessageCreateParamsStreaming.__annotations__.keys(), (
            "an unknown field"
        )
        read_all(adapter(MessageCreateParamsStreaming).validate_python(request))
        messages, waiting = request["messages"], []
        assert messages[0]["role"] == messages[-1]["role"] == "user", "the user begins and ends"
        assert json.dumps(request).count('"cache_control"') <= 4
        thinking = request.get("thinking", {}).get("type")
        for message in messages:
            blocks = message["content"]
            assert blocks and all(b["text"].strip() for b in blocks if b["type"] == "text")
            assert [b.get("tool_use_id") for b in blocks[: len(waiting)]] == waiting, "results lead"
            waiting = [b["id"] for b in blocks if b["type"] == "tool_use"]
            assert not waiting or request.get("tools"), "calls need tools"
            signatures = [b["signature"] for b in blocks if b["type"] == "thinking"]
            assert not signatures or blocks[0]["type"] == "thinking"
            assert all(re.fullmatch(r"[\w-]+", each) for each in waiting)
            assert set(signatures) <= set(self.signed.values()), "invalid signature"
        last = messages[-1]["content"][-1]
        if thinking == "enabled":
            assert request.get("tool_choice", {}).get("type") != "any"
            if last["type"] == "tool_result":
                assert messages[-2]["content"][0]["type"] == "thinking", "expected thinking"
        may_call = request.get("tool_choice", {}).get("type") != "none"
        tools = [tool["name"] for tool in request.get("tools", ()) if may_call]
        return last.get("text", ""), last.get("content"), tools

    def answer(self, text, call=None, stop="normal"):
        usage = {"input_tokens": 30, "output_tokens": 1}
        usage |= {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 10}
        message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
        thought = [{"type": "thinking_delta", "thinking": THOUGHT}]
        thought += [{"type": "signature_delta", "signature": call[2]}] if call else []
        blocks = [({"type": "thinking", "thinking": "", "signature": ""}, thought)]
        words = [{"type": "text_delta", "text": word} for word in re.findall(r"\S+\s*", text)]
        blocks.append(({"type": "text", "text": ""}, words))
        if call:
            use = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
            blocks.append(
                (use, [{"type": "input_json_delta", "partial_json": p} for p in ("", "{", "}")])
            )
        events = [{"type": "message_start", "message": message | {"usage": usage}}]
        for index, (block, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        usage = {"output_tokens": 20, "output_tokens_details": {"thinking_tokens": 5}}
        events.append(
            {"type": "message_delta", "delta": {"stop_reason": self.stops[stop]}, "usage": usage}
        )
        events.append({"type": "message_stop"})
        for event in events:
            adapter(RawMessageStreamEvent).validate_python(event)
        events.insert(1, {"type": "ping"})
        return [f"event: {event['type']}\n".encode() + sse(event) for event in events]


class Gemini(LLMServer):
    path, call_id = r"^/v1beta/models/[\w.-]+:streamGenerateContent\?alt=sse$", "g{}"
    too_long = "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."
    stops = {"length": "MAX_TOKENS", "blocked": "SAFETY", "normal": "STOP"}  # noqa: RUF012

    def allows(self, headers):
        return headers.get("x-goog-api-key") == KEY

    def bad_key(self, headers):
        return self.error(400, "API key not valid. Please pass a valid API key.")

    def error(self, status, message, **headers):
        return refusal(status, message, status, **headers)

    def error_event(self):
        return sse({"error": {"code": 503, "message": "on fire", "status": "UNAVAILABLE"}})

    def read(self, request, headers):
        fields = {"systemInstruction": types.Content, "toolConfig": types.ToolConfig}
        fields |= {"generationConfig": types.GenerationConfig}
        fields |= {"contents": list[types.Content], "tools": list[types.Tool]}
        for name, value in request.items():
            adapter(fields[name]).validate_json(json.dumps(value))
        contents, waiting, previous = request["contents"], [], None
        assert contents[-1]["role"] == "user", "the history ends with the model"
        for content in contents:
            parts = content["parts"]
            results = [p["functionResponse"]["name"] for p in parts if "functionResponse" in p]
            assert parts and results == waiting and len(results) in (0, len(parts)), (
                "results follow"
            )
            calls = [part for part in parts if "functionCall" in part]
            assert not calls or previous == "user", "a call follows a user turn"
            assert not calls or calls[0].get("thoughtSignature") in (SKIP, *self.signed.values())
            waiting, previous = [call["functionCall"]["name"] for call in calls], content["role"]
        last = contents[-1]["parts"][-1]
        tools = [
            f["name"] for tool in request.get("tools", ()) for f in tool["functionDeclarations"]
        ]
        result = last.get("functionResponse", {}).get("response", {}).get("output")
        return last.get("text", ""), result, tools

    def answer(self, text, call=None, stop="normal"):
        parts = [{"text": THOUGHT, "thought": True}]
        parts += [{"text": word} for word in re.findall(r"\S+\s*", text)]
        if call:
            parts.append(
                {"functionCall": {"name": call[1], "args": {}}, "thoughtSignature": call[2]}
            )
        else:
            parts.append({"text": "", "thoughtSignature": "dGV4dA=="})
        events = [{"candidates": [{"content": {"role": "model", "parts": [p]}}]} for p in parts]
        events[-1]["candidates"][0]["finishReason"] = self.stops[stop]
        counts = {"promptTokenCount": 100, "candidatesTokenCount": 15, "thoughtsTokenCount": 5}
        events.append({"usageMetadata": counts | {"cachedContentTokenCount": 60}})
        for event in events:
            types.GenerateContentResponse.model_validate_json(json.dumps(event))
        return [sse(event) for event in events]
