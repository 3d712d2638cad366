"""Turns a Parakeet TDT checkpoint, a Conformer with a transducer, into ONNX graphs."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from .checkpoint import Layers, open_checkpoint
from .graph import FLOAT, INT64

_BATCH_NORM_EPSILON = 1e-5


class _Encoder(Layers):
    linear = Layers.fast_linear

    def build(self, path: Path) -> None:
        """``mel`` in, and one of ``frames`` for each 80 ms out.

        ``waves`` encodes each distance between two frames, and ``distances`` picks each pair's.
        """
        config = self.config["encoder_config"]
        value = self._subsample(self.input("mel", FLOAT, [1, 1, "time", config["num_mel_bins"]]))
        self.input("waves", FLOAT, [1, "distance", config["hidden_size"]])
        self.input("distances", INT64, [1, config["num_attention_heads"], "frames", "frames"])
        if config["scale_input"]:
            value = self._times(value, math.sqrt(config["hidden_size"]))
        for index in range(config["num_hidden_layers"]):
            name = f"encoder.layers.{index}"
            value = self.op("Add", value, self._half_feed_forward(value, name, 1))
            value = self.op("Add", value, self._attend(value, name))
            value = self.op("Add", value, self._convolve(value, name))
            value = self.op("Add", value, self._half_feed_forward(value, name, 2))
            value = self.norm(value, f"{name}.norm_out")
        self.op("Identity", self.dense(value, "encoder_projector"), outputs=["frames"])
        self.save(path, ["frames"])

    def _subsample(self, value: str) -> str:
        name = "encoder.subsampling"
        halving: dict[str, Any] = {"strides": [2, 2], "pads": [1] * 4}
        groups = self.config["encoder_config"]["subsampling_conv_channels"]
        value = self.op("Conv", value, *self.parameters(f"{name}.layers.0"), **halving)
        for index in (2, 5):
            kernel = self.parameters(f"{name}.layers.{index}")
            value = self.op("Conv", self.op("Relu", value), *kernel, group=groups, **halving)
            value = self.op("Conv", value, *self.parameters(f"{name}.layers.{index + 1}"))
        value = self.op("Transpose", self.op("Relu", value), perm=[0, 2, 1, 3])
        return self.dense(self.op("Reshape", value, self.integers(0, 0, -1)), f"{name}.linear")

    def _half_feed_forward(self, value: str, layer: str, number: int) -> str:
        name = f"{layer}.feed_forward{number}"
        wide = self.dense(self.norm(value, f"{layer}.norm_feed_forward{number}"), f"{name}.linear1")
        return self._times(self.dense(self.silu(wide), f"{name}.linear2"), 0.5)

    def _attend(self, value: str, layer: str) -> str:
        name = f"{layer}.self_attn"
        heads, head_size = self.weights[f"{name}.bias_u"].shape
        query, *rest = self.queries_keys_values(self.norm(value, f"{layer}.norm_self_att"), name)
        for_content, for_distance = (
            self.op("Add", query, self.constant(self.weights[f"{name}.bias_{part}"].ravel()))
            for part in "uv"
        )
        by_head = self.integers(0, 0, heads, head_size)
        queries = self.op("Reshape", self._times(for_distance, head_size**-0.5), by_head)
        keys = self.op("Reshape", self.dense("waves", f"{name}.relative_k_proj"), by_head)
        scores = self.op(
            "MatMul",
            self.op("Transpose", queries, perm=[0, 2, 1, 3]),
            self.op("Transpose", keys, perm=[0, 2, 3, 1]),
        )
        bias = self.op("GatherElements", scores, "distances", axis=3)
        mixed = self.op("MultiHeadAttention", for_content, *rest, "", "", bias, num_heads=heads)
        return self.dense(mixed, f"{name}.o_proj")

    def _convolve(self, value: str, layer: str) -> str:
        name, weights = f"{layer}.conv", self.weights
        both = self.dense(self.norm(value, f"{layer}.norm_conv"), f"{name}.pointwise_conv1")
        signal, gate = self.halves(both)
        value = self.op("Mul", signal, self.op("Sigmoid", gate))
        # The batch norm that follows the kernel is folded into it.
        spread = np.sqrt(weights[f"{name}.norm.running_var"] + _BATCH_NORM_EPSILON)
        scale = weights[f"{name}.norm.weight"] / spread
        kernel = weights[f"{name}.depthwise_conv.weight"] * scale[:, None, None]
        own_bias = weights.get(f"{name}.depthwise_conv.bias")
        centre = weights[f"{name}.norm.running_mean"] - (0 if own_bias is None else own_bias)
        value = self.op(
            "Conv",
            self.op("Transpose", value, perm=[0, 2, 1]),
            self.constant(kernel),
            self.constant(weights[f"{name}.norm.bias"] - centre * scale),
            group=len(kernel),
            pads=[kernel.shape[2] // 2] * 2,
        )
        value = self.silu(self.op("Transpose", value, perm=[0, 2, 1]))
        return self.dense(value, f"{name}.pointwise_conv2")

    def _times(self, value: str, factor: float) -> str:
        return self.op("Mul", value, self.constant(np.array(factor, np.float32)))


class _Decoder(Layers):
    def build(self, path: Path) -> None:
        """The last ``token``, the LSTM's state before it and a ``frame`` in; ``logits`` out."""
        shape = [1, 1, self.config["decoder_hidden_size"]]
        token = self.input("token", INT64, [1, 1])
        value, outputs = self.embed(self.weights["decoder.embedding.weight"], token), ["logits"]
        for index in range(self.config["num_decoder_layers"]):
            past = [self.input(f"past_{part}{index}", FLOAT, shape) for part in "hc"]
            present = [f"present_{part}{index}" for part in "hc"]
            value = self._lstm(value, index, past, present)
            outputs += present
        value = self.dense(value, "decoder.decoder_projector")
        joint = self.op("Relu", self.op("Add", value, self.input("frame", FLOAT, shape)))
        self.op("Identity", self.dense(joint, "joint.head"), outputs=["logits"])
        self.save(path, outputs)

    def _lstm(self, value: str, index: int, past: list[str], present: list[str]) -> str:
        name, weights = "decoder.lstm", self.weights
        sums = [
            self.linear(each, *(weights[f"{name}.{p}_{kind}_l{index}"] for p in ("weight", "bias")))
            for each, kind in ((value, "ih"), (past[0], "hh"))
        ]
        gates = [f"{name}.{gate}{index}" for gate in "ifgo"]
        self.op("Split", self.op("Add", *sums), axis=2, outputs=gates)
        let_in, keep, let_out = (self.op("Sigmoid", gates[at]) for at in (0, 1, 3))
        new = self.op("Mul", let_in, self.op("Tanh", gates[2]))
        cell = self.op("Add", self.op("Mul", keep, past[1]), new, outputs=present[1:])
        return self.op("Mul", let_out, self.op("Tanh", cell), outputs=present[:1])


def convert_parakeet(source: Path, target: Path) -> None:
    weights, config = open_checkpoint(source, target, "parakeet_tdt")
    _Encoder(weights, config).build(target / "encoder.onnx")
    _Decoder(weights, config).build(target / "decoder.onnx")
