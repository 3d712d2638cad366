"""Rewrites Silero's convolutions as matrix products, with the same weights and the same results.

onnxruntime convolves each row of a batch on its own, so only products gain from a batch.
"""

from pathlib import Path

import numpy as np
import onnx

from .graph import FLOAT, INT64, Floats, GraphBuilder

_HOP = 128
_WINDOWS = 4
_STRIDES = (1, 2, 2, 1)


class _Silero(GraphBuilder):
    """Values are laid out as batch, time, channel."""

    def __init__(self, weights: dict[str, Floats]) -> None:
        super().__init__()
        self._weights = weights

    def build(self, path: Path) -> None:
        value = self._spectrum(self.input("input", FLOAT, ["batch", 576]))
        state = self.input("state", FLOAT, [2, "batch", 128])
        self.input("sr", INT64, [])
        length = _WINDOWS
        for index, stride in enumerate(_STRIDES):
            value = self._convolve(value, f"encoder.{index}.reparam_conv", range(0, length, stride))
            length = -(-length // stride)
        hidden = self._remember(self.op("Flatten", value), state)
        weight, bias = self._parameters("decoder.decoder.2")
        logit = self._product(self.op("Relu", hidden), weight[:, :, 0], bias)
        self.op("Sigmoid", logit, outputs=["output"])
        self.save(path, ["output", "stateN"])

    def _parameters(self, name: str) -> tuple[Floats, Floats]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _product(self, value: str, weight: Floats, bias: Floats | None = None) -> str:
        product = self.op("MatMul", value, self.constant(weight.T))
        return product if bias is None else self.op("Add", product, self.constant(bias))

    def _windows(self, value: str, starts: range, size: int) -> str:
        steps = np.add.outer(np.array(starts, np.int64), np.arange(size))
        windows = self.op("Gather", value, self.constant(steps), axis=1)
        return self.op("Reshape", windows, self.integers(0, 0, -1))

    def _spectrum(self, samples: str) -> str:
        padded = self.op("Pad", samples, self.integers(0, 0, 0, _HOP // 2), mode="reflect")
        hops = self.op("Reshape", padded, self.integers(0, -1, _HOP))
        windows = self._windows(hops, range(_WINDOWS), 2)
        basis = self._weights["stft.forward_basis_buffer"][:, 0]
        parts = [self._product(windows, half) for half in np.split(basis, 2)]
        return self.op("Sqrt", self.op("Add", *(self.op("Mul", part, part) for part in parts)))

    def _convolve(self, value: str, name: str, starts: range) -> str:
        weight, bias = self._parameters(name)
        padded = self.op("Pad", value, self.integers(0, 1, 0, 0, 1, 0))
        flat = weight.transpose(0, 2, 1).reshape(len(weight), -1)
        return self.op("Relu", self._product(self._windows(padded, starts, 3), flat, bias))

    def _remember(self, value: str, state: str) -> str:
        """One step of the LSTM."""
        rnn = {key.removeprefix("decoder.rnn."): each for key, each in self._weights.items()}
        hidden, cell = (self.op("Gather", state, self.constant(np.array(n))) for n in (0, 1))
        gates = self._product(
            self.op("Concat", value, hidden, axis=1),
            np.hstack([rnn["weight_ih"], rnn["weight_hh"]]),
            rnn["bias_ih"] + rnn["bias_hh"],
        )
        self.op("Split", gates, outputs=["admit", "keep", "new", "show"], axis=1)
        admit, keep, show = (self.op("Sigmoid", gate) for gate in ("admit", "keep", "show"))
        admitted = self.op("Mul", admit, self.op("Tanh", "new"))
        cell = self.op("Add", self.op("Mul", keep, cell), admitted)
        hidden = self.op("Mul", show, self.op("Tanh", cell))
        both = self.op("Concat", hidden, cell, axis=0)
        self.op("Reshape", both, self.integers(2, -1, 128), outputs=["stateN"])
        return hidden


def convert_silero(original: Path, converted: Path) -> None:
    """For the pinned release alone, whose 16 kHz weights are in a branch of its graph."""
    weights = {
        tensor.name.removeprefix("16k/"): onnx.numpy_helper.to_array(tensor)
        for node in onnx.load(original).graph.node
        for branch in node.attribute
        for tensor in branch.g.initializer
    }
    _Silero(weights).build(converted)
