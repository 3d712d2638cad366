"""The converted graphs, on a language model small enough to make on the spot."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from trio_agent.providers.local._models.llama import _Cache
from trio_agent.providers.local._models.onnx import Network, Stop
from trio_agent.providers.local._store.fetch import sha256
from trio_agent.providers.local._store.graph import FLOAT, GraphBuilder
from trio_agent.providers.local._store.store import Store

WIDTH, WIDE, WORDS = 32, 48, 20
CONFIG = {
    "model_type": "llama",
    "hidden_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
}
SHAPES = {
    "input_layernorm": [WIDTH],
    "post_attention_layernorm": [WIDTH],
    "self_attn.q_proj": [WIDTH, WIDTH],
    "self_attn.k_proj": [WIDTH // 2, WIDTH],
    "self_attn.v_proj": [WIDTH // 2, WIDTH],
    "self_attn.o_proj": [WIDTH, WIDTH],
    "mlp.gate_proj": [WIDE, WIDTH],
    "mlp.up_proj": [WIDE, WIDTH],
    "mlp.down_proj": [WIDTH, WIDE],
}
TOKENS = [n * 7 % WORDS for n in range(200)]


def write_checkpoint(folder):
    shapes = {f"model.layers.{n}.{name}": shape for n in range(2) for name, shape in SHAPES.items()}
    shapes |= {"model.embed_tokens": [WORDS, WIDTH], "model.norm": [WIDTH]}
    weights = {}
    for number, (name, shape) in enumerate(shapes.items()):
        waves = np.sin(np.arange(np.prod(shape)) ** 2.0 + number).reshape(shape)
        weights[f"{name}.weight"] = (waves / 4 + (len(shape) == 1)).astype(np.float32)
    folder.mkdir()
    save_file(weights, folder / "model.safetensors")
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        (folder / name).write_text(json.dumps(CONFIG))
    return folder


def scores(path, step):
    cache = _Cache(Network(path, 1), WORDS)
    return [cache.extend(TOKENS[at : at + step], Stop()) for at in range(0, len(TOKENS), step)][-1]


@pytest.fixture
def converted(tmp_path):
    return Store(tmp_path / "models").get(write_checkpoint(tmp_path / "mine"), "llm")


def test_the_scores_do_not_depend_on_how_the_tokens_come_or_the_cache_grows(converted):
    whole = scores(converted / "decoder.onnx", 200)
    assert whole.std() > 0.5
    np.testing.assert_allclose(scores(converted / "decoder.onnx", 3), whole, atol=0.02)


@pytest.fixture
def released(request, tmp_path):
    """`released_llama.onnx` is the checkpoint above, as the first release converted it."""
    folder = tmp_path / "released"
    folder.mkdir()
    shutil.copy(request.path.with_name("released_llama.onnx"), folder / "model.onnx")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    manifest = {"format": 1, "kind": "llm", "files": {f.name: sha256(f) for f in folder.iterdir()}}
    (folder / "trio-agent-model.json").write_text(json.dumps(manifest))
    return folder


def test_a_released_model_gains_the_faster_graph_and_keeps_its_own(released, converted, tmp_path):
    old = scores(released / "model.onnx", 200)
    assert Store(tmp_path).get(released, "llm") == released
    assert Store(tmp_path).is_whole("released")
    for folder in (released, converted):
        assert np.corrcoef(scores(folder / "decoder.onnx", 200), old)[0, 1] > 0.995
    assert (scores(released / "model.onnx", 200) == old).all()


def test_a_released_model_that_cannot_be_written_to_serves_as_it_is(
    released, tmp_path, monkeypatch
):
    monkeypatch.setattr("os.access", lambda path, mode: False)
    assert Store(tmp_path).get(released, "llm") == released
    assert not (released / "decoder.onnx").exists()


@pytest.mark.parametrize("linear", [GraphBuilder.linear, GraphBuilder.fast_linear])
def test_a_huge_activation_does_not_round_other_positions_away(tmp_path, linear):
    random, graph = np.random.default_rng(0), GraphBuilder()
    weight = random.normal(size=(40, 96)).astype(np.float32)
    value = random.normal(size=(1, 5, 96)).astype(np.float32)
    value[0, 0, 3] = 5000
    output = linear(graph, graph.input("value", FLOAT, [1, "positions", 96]), weight)
    graph.save(tmp_path / "graph.onnx", [output])
    (product,) = Network(tmp_path / "graph.onnx", 1).run({"value": value})
    exact = value @ weight.T
    assert ((product - exact).std(axis=2) < 0.03 * exact.std(axis=2)).all()
