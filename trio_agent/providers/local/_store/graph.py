"""A small builder of ONNX graphs whose matrices are stored as 8-bit integers."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Floats = NDArray[np.float32]
FLOAT, INT32, INT64 = TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64
_CONTRIB_OPS = {
    "Gelu",
    "GroupQueryAttention",
    "MatMulIntegerToFloat",
    "MatMulNBits",
    "MultiHeadAttention",
    "RotaryEmbedding",
}
_BLOCK = 64
_SEVEN_BITS = 63
"""With all eight, the sums overflow on x86 CPUs that lack VNNI."""


class GraphBuilder:
    """Collects nodes and weights. Each method returns the name of the value that it makes."""

    def __init__(self) -> None:
        self._model = helper.make_model(
            helper.make_graph([], "model", [], []),
            opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)],
            ir_version=9,
        )
        self._graph = self._model.graph
        self._quantized: dict[str, tuple[str, str, str, str]] = {}

    def input(self, name: str, element: int, shape: Sequence[int | str]) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, array: NDArray[Any]) -> str:
        name = f"weight{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def op(self, kind: str, *inputs: str, outputs: Sequence[str] = (), **attributes: Any) -> str:
        names = list(outputs) or [f"value{len(self._graph.node)}"]
        domain = "com.microsoft" if kind in _CONTRIB_OPS else ""
        self._graph.node.append(helper.make_node(kind, inputs, names, domain=domain, **attributes))
        return names[0]

    def embed(self, table: Floats, indices: str) -> str:
        rows = self.op("Gather", self.constant(table.astype(np.float16)), indices)
        return self.op("Cast", rows, to=FLOAT)

    def linear(self, value: str, weight: Floats, bias: Floats | None = None) -> str:
        """``value @ weight.T + bias`` in 8 bits.

        Both sides get a scale for each block of 64 numbers. One scale for all of ``value`` would
        let a few huge activations, which these models have, round the others away.
        """
        rows, columns = weight.shape
        blocks = np.pad(weight, ((0, 0), (0, -columns % _BLOCK))).reshape(rows, -1, _BLOCK)
        scales = np.maximum(np.abs(blocks).max(axis=2, keepdims=True), 1e-12) / 127
        levels = (np.rint(blocks / scales) + 128).astype(np.uint8)
        product = self.op(
            "MatMulNBits",
            value,
            self.constant(levels),
            self.constant(scales.astype(np.float32).ravel()),
            K=columns,
            N=rows,
            bits=8,
            block_size=_BLOCK,
            accuracy_level=4,
        )
        return product if bias is None else self.op("Add", product, self.constant(bias))

    def fast_linear(self, value: str, weight: Floats, bias: Floats | None = None) -> str:
        """Like ``linear`` for one sequence, but two or three times as fast on many positions.

        That kernel has only one scale for each position and each row of ``weight``. So both are
        first rotated, block by block, which spreads a huge number over its whole block.
        """
        rows, columns = weight.shape
        rotation = _hadamard(math.gcd(columns, _BLOCK))
        if value not in self._quantized:
            self._quantized[value] = self._quantize(value, rotation, columns)
        rounded, step, zero, peak = self._quantized[value]
        weight = (weight.reshape(-1, len(rotation)) @ rotation).reshape(rows, columns)
        scales = np.maximum(np.abs(weight).max(axis=1), 1e-12) / _SEVEN_BITS
        levels = self.constant(np.rint(weight.T / scales).astype(np.int8))
        product = self.op(
            "MatMulIntegerToFloat", rounded, levels, step, self.constant(scales), zero
        )
        product = self.op("Mul", product, peak)
        return product if bias is None else self.op("Add", product, self.constant(bias))

    def _quantize(self, value: str, rotation: Floats, columns: int) -> tuple[str, str, str, str]:
        """Each position by its own peak, so that no result depends on what is computed with it."""
        blocks = self.op("Reshape", value, self.integers(-1, len(rotation)))
        blocks = self.op("MatMul", blocks, self.constant(rotation))
        rotated = self.op("Reshape", blocks, self.integers(1, -1, columns))
        peak = self.op("ReduceMax", self.op("Abs", rotated), axes=[2])
        step = self.constant(np.array(1 / 127, np.float32))
        zero = self.constant(np.array(128, np.uint8))
        return (
            self.op("QuantizeLinear", self.op("Div", rotated, peak), step, zero),
            step,
            zero,
            peak,
        )

    def silu(self, value: str) -> str:
        return self.op("Mul", value, self.op("Sigmoid", value))

    def halves(self, value: str) -> list[str]:
        names = [f"{value}.first", f"{value}.second"]
        self.op("Split", value, axis=2, outputs=names)
        return names

    def save(self, path: Path, outputs: Sequence[str]) -> None:
        self._graph.output.extend(helper.make_tensor_value_info(n, FLOAT, None) for n in outputs)
        path.write_bytes(self._model.SerializeToString())


def _hadamard(size: int) -> Floats:
    matrix: NDArray[Any] = np.ones((1, 1))
    while len(matrix) < size:
        matrix = np.kron(matrix, [[1, 1], [1, -1]])
    return np.asarray(matrix / math.sqrt(size), np.float32)
