"""Reads the weights back out of a language model that the first release converted."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from .graph import Floats

_ORDER_IN_A_LAYER = (
    "input_layernorm",
    *(f"self_attn.{part}_proj" for part in "qkvo"),
    "post_attention_layernorm",
    *(f"mlp.{part}_proj" for part in ("gate", "up", "down")),
)


class ReleasedWeights:
    """That graph numbered its weights, so they are known by their order."""

    def __init__(self, path: Path, layers: int) -> None:
        graph = onnx.load(path).graph
        self._tensors = {tensor.name: tensor for tensor in graph.initializer}
        weighted = ("MatMulNBits", "SimplifiedLayerNormalization")
        nodes = [graph.node[0], *(node for node in graph.node if node.op_type in weighted)]
        inner = (f"model.layers.{n}.{part}" for n in range(layers) for part in _ORDER_IN_A_LAYER)
        names = ["model.embed_tokens", *inner, "model.norm", "lm_head"]
        self._nodes = {f"{name}.weight": node for name, node in zip(names, nodes, strict=True)}
        if any(node.op_type == "Add" and node.input[1] in self._tensors for node in graph.node):
            raise ValueError("its layers have biases")

    def get(self, name: str) -> Floats | None:
        return self[name] if name in self._nodes else None

    def __getitem__(self, name: str) -> Floats:
        node = self._nodes[name]
        weight, *scales = (
            numpy_helper.to_array(self._tensors[each]).astype(np.float32)
            for each in node.input
            if each in self._tensors
        )
        if not scales:
            return weight
        columns = next(each.i for each in node.attribute if each.name == "K")
        blocks = (weight - 128) * scales[0].reshape(len(weight), -1, 1)
        return blocks.reshape(len(weight), -1)[:, :columns]
