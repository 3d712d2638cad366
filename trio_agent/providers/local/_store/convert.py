"""Turns Whisper and Llama checkpoints into ONNX graphs, without PyTorch."""

from pathlib import Path

import numpy as np

from .checkpoint import Layers, open_checkpoint, read_config
from .graph import FLOAT, INT32, INT64
from .upgrade import ReleasedWeights


class _Whisper(Layers):
    def encoder(self, path: Path) -> None:
        """``mel`` of any even length in, each decoder layer's keys and values out."""
        value = self.input("mel", FLOAT, [1, self.config["num_mel_bins"], "frames"])
        for stride in (1, 2):
            kernel = self.parameters(f"model.encoder.conv{stride}")
            value = self.op("Gelu", self.op("Conv", value, *kernel, pads=[1, 1], strides=[stride]))
        value = self.op("Transpose", value, perm=[0, 2, 1])
        table = self.constant(self.weights["model.encoder.embed_positions.weight"])
        length = self.op("Shape", value, start=1, end=2)
        value = self.op("Add", value, self.op("Slice", table, self.integers(0), length))
        for index in range(self.config["encoder_layers"]):
            name = f"model.encoder.layers.{index}"
            value = self._feed_forward(self._attend_to_self(value, name), name)
        self.save(path, self._audio_outputs(self.norm(value, "model.encoder.layer_norm")))

    def decoder(self, path: Path) -> None:
        """``tokens`` at ``positions`` in, the last one's ``logits`` and the longer cache out."""
        words = self.weights["model.decoder.embed_tokens.weight"]
        places = self.weights["model.decoder.embed_positions.weight"]
        value = self.op(
            "Add",
            self.embed(words, self.input("tokens", INT64, [1, "new"])),
            self.embed(places, self.input("positions", INT64, [1, "new"])),
        )
        outputs = ["logits"]
        for index in range(self.config["decoder_layers"]):
            name = f"model.decoder.layers.{index}"
            present = [f"present_{part}{index}" for part in "kv"]
            past = [self._cache_input(f"past_{part}{index}", "past") for part in "kv"]
            audio = [self._cache_input(f"audio_{part}{index}", "frames") for part in "kv"]
            value = self._attend_to_past(value, name, past, present)
            value = self._feed_forward(self._attend_to_audio(value, name, audio), name)
            outputs += present
        last = self.op("Gather", value, self.integers(-1), axis=1)
        last = self.norm(last, "model.decoder.layer_norm")
        self.op("Identity", self.linear(last, words), outputs=["logits"])
        self.save(path, outputs)

    @property
    def _heads(self) -> int:
        return int(self.config["decoder_attention_heads"])

    def _cache_input(self, name: str, length: str) -> str:
        head_size = self.config["d_model"] // self._heads
        return self.input(name, FLOAT, [1, self._heads, length, head_size])

    def _audio_outputs(self, value: str) -> list[str]:
        by_head = self.integers(0, 0, self._heads, -1)
        outputs = []
        for index in range(self.config["decoder_layers"]):
            for part in "kv":
                flat = self.dense(value, f"model.decoder.layers.{index}.encoder_attn.{part}_proj")
                split = self.op("Reshape", flat, by_head)
                outputs.append(f"audio_{part}{index}")
                self.op("Transpose", split, perm=[0, 2, 1, 3], outputs=outputs[-1:])
        return outputs

    def _self_inputs(self, value: str, name: str) -> list[str]:
        normal = self.norm(value, f"{name}.self_attn_layer_norm")
        return self.queries_keys_values(normal, f"{name}.self_attn")

    def _attend_to_self(self, value: str, name: str) -> str:
        heads = self.config["encoder_attention_heads"]
        mixed = self.op("MultiHeadAttention", *self._self_inputs(value, name), num_heads=heads)
        return self.op("Add", value, self.dense(mixed, f"{name}.self_attn.out_proj"))

    def _attend_to_past(self, value: str, name: str, past: list[str], present: list[str]) -> str:
        mixed = self.op(
            "MultiHeadAttention",
            *self._self_inputs(value, name),
            *["", "", "", *past],
            outputs=[f"{name}.mixed", *present],
            num_heads=self._heads,
            unidirectional=1,
        )
        return self.op("Add", value, self.dense(mixed, f"{name}.self_attn.out_proj"))

    def _attend_to_audio(self, value: str, name: str, audio: list[str]) -> str:
        normal = self.norm(value, f"{name}.encoder_attn_layer_norm")
        query = self.dense(normal, f"{name}.encoder_attn.q_proj")
        mixed = self.op("MultiHeadAttention", query, *audio, num_heads=self._heads)
        return self.op("Add", value, self.dense(mixed, f"{name}.encoder_attn.out_proj"))

    def _feed_forward(self, value: str, name: str) -> str:
        wide = self.dense(self.norm(value, f"{name}.final_layer_norm"), f"{name}.fc1")
        return self.op("Add", value, self.dense(self.op("Gelu", wide), f"{name}.fc2"))


class _Llama(Layers):
    linear = Layers.fast_linear

    def decoder(self, path: Path) -> None:
        """``tokens`` in, the last one's ``logits`` out. The cache is extended in place."""
        words = self.weights["model.embed_tokens.weight"]
        value = self.embed(words, self.input("tokens", INT64, [1, "new"]))
        lengths = [self.input("last_index", INT32, [1]), self.input("length", INT32, [])]
        shared = [*lengths, *self._rotations()]
        layers = range(self.config["num_hidden_layers"])
        for index in layers:
            value = self._feed_forward(self._attend(value, index, shared), f"model.layers.{index}")
        last = self.norm(self.op("Gather", value, self.integers(-1), axis=1), "model.norm")
        head = self.weights.get("lm_head.weight")
        self.op("Identity", self.linear(last, words if head is None else head), outputs=["logits"])
        self.save(path, ["logits", *(f"present_{part}{i}" for i in layers for part in "kv")])

    @property
    def _head_size(self) -> int:
        config = self.config
        return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])

    def _rotations(self) -> list[str]:
        rope = self.config.get("rope_parameters") or self.config
        if self.config.get("rope_scaling") or rope.get("rope_type", "default") != "default":
            raise ValueError("scaled rotary positions are not supported")
        size = self._head_size
        speeds = rope.get("rope_theta", 10000.0) ** (-np.arange(0, size, 2) / size)
        angles = np.outer(np.arange(self.config["max_position_embeddings"]), speeds)
        return [self.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

    def norm(self, value: str, name: str) -> str:
        scale = self.constant(self.weights[f"{name}.weight"])
        epsilon = self.config["rms_norm_eps"]
        return self.op("SimplifiedLayerNormalization", value, scale, epsilon=epsilon, axis=-1)

    def _attend(self, value: str, index: int, shared: list[str]) -> str:
        name = f"model.layers.{index}"
        groups = self.config["num_key_value_heads"]
        shape = [1, groups, "capacity", self._head_size]
        normal = self.norm(value, f"{name}.input_layernorm")
        mixed = self.op(
            "GroupQueryAttention",
            self.dense(normal, *(f"{name}.self_attn.{part}_proj" for part in "qkv")),
            *["", ""],
            *(self.input(f"past_{part}{index}", FLOAT, shape) for part in "kv"),
            *shared,
            outputs=[f"{name}.mixed", f"present_k{index}", f"present_v{index}"],
            num_heads=self.config["num_attention_heads"],
            kv_num_heads=groups,
            do_rotary=1,
        )
        return self.op("Add", value, self.dense(mixed, f"{name}.self_attn.o_proj"))

    def _feed_forward(self, value: str, name: str) -> str:
        normal = self.norm(value, f"{name}.post_attention_layernorm")
        gate, up = self.halves(self.dense(normal, f"{name}.mlp.gate_proj", f"{name}.mlp.up_proj"))
        wide = self.op("Mul", self.silu(gate), up)
        return self.op("Add", value, self.dense(wide, f"{name}.mlp.down_proj"))


def convert_whisper(source: Path, target: Path) -> None:
    weights, config = open_checkpoint(source, target, "whisper")
    _Whisper(weights, config).encoder(target / "encoder.onnx")
    _Whisper(weights, config).decoder(target / "decoder.onnx")


def convert_llama(source: Path, target: Path) -> None:
    _Llama(*open_checkpoint(source, target, "llama")).decoder(target / "decoder.onnx")


def upgrade_llama(folder: Path, target: Path) -> None:
    """From the slower graph of the first release, so that nothing is downloaded again."""
    config = read_config(folder)
    weights = ReleasedWeights(folder / "model.onnx", config["num_hidden_layers"])
    _Llama(weights, config).decoder(target)
