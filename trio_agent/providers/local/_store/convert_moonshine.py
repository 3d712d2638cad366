"""Rebuilds Moonshine's published ONNX graphs with fused attention and 8-bit matrices."""

import shutil
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from .checkpoint import read_config
from .graph import FLOAT, INT64, Floats, GraphBuilder

_POSITIONS = 2048
"""The encoder has 42 a second."""


def _read_weights(path: Path) -> dict[str, list[Floats]]:
    """By the name of the node that uses them, since the export gave most of them only a number."""
    graph = onnx.load(path).graph
    graphs = [graph, *(each.g for node in graph.node for each in node.attribute if each.g.node)]
    tensors = {t.name: numpy_helper.to_array(t) for each in graphs for t in each.initializer}
    return {
        node.name.removeprefix("/model/"): [tensors[name] for name in node.input if name in tensors]
        for each in graphs
        for node in each.node
    }


class _Moonshine(GraphBuilder):
    def __init__(self, weights: dict[str, list[Floats]], config: dict[str, int]) -> None:
        super().__init__()
        self._weights, self._config = weights, config
        self._heads = config["decoder_num_attention_heads"]
        speeds = weights["/rotary_emb/MatMul"][0].ravel()
        angles = np.outer(np.arange(_POSITIONS), speeds)
        self._waves = [self.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]
        self._rotated = 2 * len(speeds)

    def _self_inputs(self, value: str, name: str, position: str) -> list[str]:
        normal = self._norm(value, f"{name}/input_layernorm")
        query, key, value = (self._dense(normal, f"{name}/self_attn/{p}_proj") for p in "qkv")
        return [self._rotate(query, position), self._rotate(key, position), value]

    def _rotate(self, value: str, position: str) -> str:
        return self.op(
            "RotaryEmbedding",
            value,
            position,
            *self._waves,
            interleaved=1,
            num_heads=self._heads,
            rotary_embedding_dim=self._rotated,
        )

    def _dense(self, value: str, name: str) -> str:
        bias = self._weights.get(f"{name}/Add", [None])[0]
        return self.linear(value, self._weights[f"{name}/MatMul"][0].T, bias)

    def _norm(self, value: str, name: str) -> str:
        return self.op("LayerNormalization", value, self.constant(self._weights[f"{name}/Mul"][0]))


class _Encoder(_Moonshine):
    linear = GraphBuilder.fast_linear

    def build(self, path: Path) -> None:
        """``samples`` in, each decoder layer's keys and values out."""
        value = self._convolve(self.input("samples", FLOAT, [1, 1, "samples"]), "/conv1", 64)
        value = self._group_norm(self.op("Tanh", value))
        for name, stride in (("/conv2", 3), ("/conv3", 2)):
            value = self.op("Gelu", self._convolve(value, name, stride))
        value, first = self.op("Transpose", value, perm=[0, 2, 1]), self.integers(0)
        for index in range(self._config["encoder_num_hidden_layers"]):
            name = f"/layers.{index}"
            inputs = self._self_inputs(value, name, first)
            mixed = self.op("MultiHeadAttention", *inputs, num_heads=self._heads)
            value = self.op("Add", value, self._dense(mixed, f"{name}/self_attn/dense"))
            normal = self._norm(value, f"{name}/post_attention_layernorm")
            wide = self.op("Gelu", self._dense(normal, f"{name}/mlp/fc1"))
            value = self.op("Add", value, self._dense(wide, f"{name}/mlp/fc2"))
        value, outputs = self._norm(value, "/layer_norm"), []
        for index in range(self._config["decoder_num_hidden_layers"]):
            for part in "kv":
                flat = self._dense(value, f"decoder/layers.{index}/encoder_attn/{part}_proj")
                split = self.op("Reshape", flat, self.integers(0, 0, self._heads, -1))
                outputs.append(f"audio_{part}{index}")
                self.op("Transpose", split, perm=[0, 2, 1, 3], outputs=outputs[-1:])
        self.save(path, outputs)

    def _convolve(self, value: str, name: str, stride: int) -> str:
        kernel = map(self.constant, self._weights[f"{name}/Conv"])
        return self.op("Conv", value, *kernel, strides=[stride])

    def _group_norm(self, value: str) -> str:
        one, zero = (self.constant(np.full(1, each, np.float32)) for each in (1, 0))
        flat = self.op("Reshape", value, self.integers(1, 1, -1))
        normal = self.op("InstanceNormalization", flat, one, zero)
        value = self.op("Reshape", normal, self.op("Shape", value))
        for step in ("Mul", "Add"):
            value = self.op(step, value, self.constant(self._weights[f"/groupnorm/{step}"][0]))
        return value


class _Decoder(_Moonshine):
    def build(self, path: Path) -> None:
        """One token of each beam in, ``logprobs`` for the next and the longer cache out."""
        (words,) = self._weights["decoder/embed_tokens/Gather"]
        value = self.embed(words, self.input("tokens", INT64, ["beams", 1]))
        position, outputs = self.input("position", INT64, [1]), ["logprobs"]
        for index in range(self._config["decoder_num_hidden_layers"]):
            name = f"decoder/layers.{index}"
            present = [f"present_{part}{index}" for part in "kv"]
            past = [self._cache_input(f"past_{part}{index}", "beams", "past") for part in "kv"]
            mixed = self.op(
                "MultiHeadAttention",
                *self._self_inputs(value, name, position),
                *["", "", "", *past],
                outputs=[f"{name}/mixed", *present],
                num_heads=self._heads,
            )
            value = self.op("Add", value, self._dense(mixed, f"{name}/self_attn/dense"))
            value = self._gated_feed_forward(self._attend_to_audio(value, name, index), name)
            outputs += present
        logits = self.linear(self._norm(value, "decoder/norm"), words)
        self.op("LogSoftmax", logits, outputs=["logprobs"])
        self.save(path, outputs)

    def _attend_to_audio(self, value: str, name: str, index: int) -> str:
        audio = [self._cache_input(f"audio_{part}{index}", 1, "frames") for part in "kv"]
        normal = self._norm(value, f"{name}/post_attention_layernorm")
        # The beams ask as one sequence, so that they share one copy of the audio.
        query = self._dense(normal, f"{name}/encoder_attn/q_proj")
        query = self.op("Reshape", query, self.integers(1, -1, 0))
        mixed = self.op("MultiHeadAttention", query, *audio, num_heads=self._heads)
        mixed = self.op("Reshape", mixed, self.integers(-1, 1, 0))
        return self.op("Add", value, self._dense(mixed, f"{name}/encoder_attn/dense"))

    def _gated_feed_forward(self, value: str, name: str) -> str:
        both = self._dense(self._norm(value, f"{name}/final_layernorm"), f"{name}/mlp/up_proj")
        wide, gate = self.halves(both)
        wide = self.op("Mul", wide, self.silu(gate))
        return self.op("Add", value, self._dense(wide, f"{name}/mlp/down_proj"))

    def _cache_input(self, name: str, batch: int | str, length: str) -> str:
        head_size = self._config["hidden_size"] // self._heads
        return self.input(name, FLOAT, [batch, self._heads, length, head_size])


def convert_moonshine(source: Path, target: Path) -> None:
    config = read_config(source)
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(source / name, target / name)
    weights = _read_weights(source / "onnx" / "encoder_model.onnx")
    weights |= _read_weights(source / "onnx" / "decoder_model_merged.onnx")
    _Encoder(weights, config).build(target / "encoder.onnx")
    _Decoder(weights, config).build(target / "decoder.onnx")
