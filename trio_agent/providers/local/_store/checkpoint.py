"""A checkpoint's weights, and a graph whose layers are named as they are there."""

import json
import shutil
from pathlib import Path
from typing import Any, Protocol

import ml_dtypes  # noqa: F401 (teaches numpy bfloat16)
import numpy as np
import safetensors

from .graph import Floats, GraphBuilder


class Weights(Protocol):
    def get(self, name: str) -> Floats | None: ...

    def __getitem__(self, name: str) -> Floats: ...


class _Checkpoint:
    """A checkpoint's tensors, read and widened to 32 bits one at a time to save memory."""

    def __init__(self, folder: Path) -> None:
        open_file: Any = safetensors.safe_open
        self._file = open_file(folder / "model.safetensors", "numpy")
        self._names = set(self._file.keys())

    def get(self, name: str) -> Floats | None:
        return self[name] if name in self._names else None

    def __getitem__(self, name: str) -> Floats:
        return np.asarray(self._file.get_tensor(name), np.float32)


class Layers(GraphBuilder):
    def __init__(self, weights: Weights, config: dict[str, Any]) -> None:
        super().__init__()
        self.weights, self.config = weights, config

    def dense(self, value: str, *names: str) -> str:
        """Several layers are joined into one product, with their results side by side."""
        weight = np.concatenate([self.weights[f"{name}.weight"] for name in names])
        biases = [bias for name in names if (bias := self.weights.get(f"{name}.bias")) is not None]
        # A convolution of width one is a matrix too.
        matrix = weight.reshape(len(weight), -1)
        return self.linear(value, matrix, np.concatenate(biases) if biases else None)

    def parameters(self, name: str) -> list[str]:
        return [self.constant(self.weights[f"{name}.{part}"]) for part in ("weight", "bias")]

    def norm(self, value: str, name: str) -> str:
        return self.op("LayerNormalization", value, *self.parameters(name))

    def queries_keys_values(self, value: str, name: str) -> list[str]:
        return [self.dense(value, f"{name}.{part}_proj") for part in "qkv"]


def read_config(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((folder / "config.json").read_text("utf-8"))
    return config


def open_checkpoint(source: Path, target: Path, model_type: str) -> tuple[Weights, dict[str, Any]]:
    """Also copies its settings to ``target``."""
    config = read_config(source)
    if config.get("model_type") != model_type:
        raise ValueError(f"its model_type is {config.get('model_type')!r}, not {model_type!r}")
    for settings in source.glob("*.json"):
        shutil.copyfile(settings, target / settings.name)
    return _Checkpoint(source), config
