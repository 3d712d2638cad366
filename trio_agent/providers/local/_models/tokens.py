"""Text to tokens and back."""

import json
from pathlib import Path
from typing import Any

import tokenizers


class Tokenizer:
    """Works before and after `tokenizers` 1.0, since `transformers` holds many users below it."""

    def __init__(self, folder: Path) -> None:
        text = (folder / "tokenizer.json").read_text("utf-8")
        loaded: Any = tokenizers.Tokenizer.from_str(text)
        self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        added = json.loads(text)["added_tokens"]
        self.markers: dict[int, str] = {t["id"]: t["content"] for t in added if t["special"]}

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: list[int]) -> str:
        """Leaves out a character whose bytes have not all come."""
        return str(self._tokenizer.decode(tokens)).replace("\ufffd", "")
