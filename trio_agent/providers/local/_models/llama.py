"""A Llama-style chat model that remembers the start of recent prompts."""

import json
import math
import re
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment

from trio_agent.actors.messages.chat import Usage

from .onnx import Floats, Network, Stop
from .tokens import Tokenizer

Chat = Sequence[tuple[str, str]]
"""Pairs of role and text."""

_PROMPT_STEP = 32
_GROWTH = 128
_MOST_IDLE_CACHES = 4
_CHEAP_TO_READ_AGAIN = 96
_WIND_UP = 0.6
"""Past this share of its tokens, a reply ends with its sentence rather than be cut off."""
_CANDIDATES = 40
_REPEAT_PENALTY = 1.1


class _Cache:
    """The attention state of ``tokens``, in buffers that the model extends in place."""

    def __init__(self, network: Network, vocabulary_size: int) -> None:
        self.tokens: list[int] = []
        self._network, self._vocabulary_size = network, vocabulary_size
        self._binding = network.session.io_binding()
        self._past = [put for put in network.session.get_inputs() if put.name.startswith("past_")]
        _, groups, _, head_size = self._past[0].shape
        self._state = np.zeros((len(self._past), 1, groups, 0, head_size), np.float32)

    def _make_room(self, length: int) -> None:
        """A whole context up front would be resident at once, since it lies in huge pages."""
        old = self._state
        if length <= old.shape[3]:
            return
        capacity = math.ceil(length / _GROWTH) * _GROWTH
        self._state = np.zeros((*old.shape[:3], capacity, old.shape[4]), np.float32)
        self._state[..., : old.shape[3], :] = old
        for put, buffer in zip(self._past, self._state, strict=True):
            place = ("cpu", 0, np.float32, buffer.shape, buffer.ctypes.data)
            self._binding.bind_input(put.name, *place)
            self._binding.bind_output(put.name.replace("past_", "present_"), *place)

    def shared_length(self, tokens: list[int]) -> int:
        pairs = enumerate(zip(self.tokens, tokens, strict=False))
        return next((i for i, (a, b) in pairs if a != b), min(len(self.tokens), len(tokens)))

    def copy_start(self, other: "_Cache", length: int) -> None:
        self._make_room(length)
        self._state[..., :length, :] = other._state[..., :length, :]
        self.tokens = other.tokens[:length]

    def extend(self, tokens: list[int], stop: Stop) -> Floats:
        """Returns the scores for the next token. If stopped, the cache is as it was."""
        length = len(self.tokens) + len(tokens)
        self._make_room(length)
        inputs = {
            "tokens": np.array([tokens], np.int64),
            "last_index": np.array([length - 1], np.int32),
            "length": np.array(length, np.int32),
        }
        scores = np.empty((1, 1, self._vocabulary_size), np.float32)
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        self._binding.bind_output("logits", "cpu", 0, np.float32, scores.shape, scores.ctypes.data)
        self._network.run_bound(self._binding, stop)
        self.tokens += tokens
        return scores.ravel()


class Llama:
    def __init__(self, folder: Path, *, context: int = 2048, threads: int | None = None) -> None:
        config = json.loads((folder / "config.json").read_text("utf-8"))
        self._settings = json.loads((folder / "tokenizer_config.json").read_text("utf-8"))
        templates = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        self._template = templates.from_string(self._settings["chat_template"])
        self._tokenizer = Tokenizer(folder)
        # A read-only folder from the first release has only its slower graph.
        name = "decoder.onnx" if (folder / "decoder.onnx").exists() else "model.onnx"
        self._network = Network(folder / name, threads)
        self._context = min(context, int(config["max_position_embeddings"]))
        self._new_cache = partial(_Cache, self._network, config["vocab_size"])
        self._idle: list[_Cache] = []
        # Re-entrant, since the garbage collector can close an abandoned reply at any point.
        self._lock = threading.RLock()

    def generate(
        self, chat: Chat, *, max_tokens: int, temperature: float = 0, stop: Stop | None = None
    ) -> Generator[str, None, Usage]:
        """Yields after every step of the model, with "" when the step gave no text.

        So the caller sets the pace, and can let other work go first. Close the iterator when done.
        """
        stop = stop or Stop()
        max_tokens = min(max_tokens, self._context // 2)
        prompt = self._fit(chat, self._context - max_tokens)
        text, random = "", np.random.default_rng()
        with self._borrow(prompt) as cache:
            while len(prompt) - len(cache.tokens) > _PROMPT_STEP:
                cache.extend(prompt[len(cache.tokens) :][:_PROMPT_STEP], stop)
                yield ""
            unread = prompt[len(cache.tokens) :]
            said: list[int] = []
            while len(said) < max_tokens:
                token = _choose(cache.extend(unread, stop), said, temperature, random)
                if token in self._tokenizer.markers:
                    break
                said.append(token)
                earlier, text = text, self._tokenizer.decode(said)
                if len(said) > max_tokens * _WIND_UP and _ends_sentence(earlier, text):
                    break
                yield text[len(earlier) :]
                unread = [token]
        return Usage(len(prompt), len(said))

    def _fit(self, chat: Chat, room: int) -> list[int]:
        """Forgets the oldest exchanges, eight messages at a time so that the cache stays useful."""
        pinned = 1 if chat and chat[0][0] == "system" else 0
        head, rest = list(chat[:pinned]), list(chat[pinned:])
        while len(tokens := self._encode(head + rest)) > room and len(rest) > 1:
            rest = rest[8 if len(rest) > 10 else 1 :]
        if len(tokens) > room:
            return tokens[: room // 2] + tokens[-(room // 2) :]
        return tokens

    def _encode(self, chat: Chat) -> list[int]:
        text = self._template.render(
            messages=[{"role": role, "content": self._plain(text)} for role, text in chat],
            add_generation_prompt=True,
            bos_token=self._settings.get("bos_token") or "",
            eos_token=self._settings.get("eos_token") or "",
        )
        return self._tokenizer.encode(text)

    def _plain(self, text: str) -> str:
        """Keeps a user's text from passing as the markers between messages."""
        for marker in self._tokenizer.markers.values():
            text = text.replace(marker, f"{marker[0]} {marker[1:]}")
        return text

    @contextmanager
    def _borrow(self, prompt: list[int]) -> Iterator[_Cache]:
        with self._lock:
            cache = self._take_closest(prompt[:-1])
        try:
            yield cache
        finally:
            with self._lock:
                self._idle = [*self._idle, cache][-_MOST_IDLE_CACHES:]

    def _take_closest(self, prefix: list[int]) -> _Cache:
        if not self._idle:
            return self._new_cache()
        closest = max(reversed(self._idle), key=lambda cache: cache.shared_length(prefix))
        shared = closest.shared_length(prefix)
        if len(closest.tokens) - shared <= _CHEAP_TO_READ_AGAIN:
            self._idle.remove(closest)
            del closest.tokens[shared:]
            return closest
        # Copying takes milliseconds, and leaves the original for the session that it may be from.
        full = len(self._idle) == _MOST_IDLE_CACHES
        cache = self._idle.pop(0) if full else self._new_cache()
        cache.copy_start(closest, shared)
        return cache


def _ends_sentence(earlier: str, text: str) -> bool:
    return bool(re.search(r"\D[.!?]$", earlier)) and text[len(earlier) :][:1].isspace()


def _choose(
    scores: Floats, said: list[int], temperature: float, random: np.random.Generator
) -> int:
    """Small models go round in circles unless what they have said counts against itself."""
    seen = scores[said]
    scores[said] = np.where(seen > 0, seen / _REPEAT_PENALTY, seen * _REPEAT_PENALTY)
    if temperature == 0:
        return int(scores.argmax())
    best = np.argpartition(scores, -_CANDIDATES)[-_CANDIDATES:]
    return int(best[np.argmax(scores[best] / temperature + random.gumbel(size=_CANDIDATES))])
