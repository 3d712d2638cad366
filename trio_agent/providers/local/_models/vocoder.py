"""Splits a Piper voice in two, so that a sentence can start to play before all of it is made.

The first part decides how the whole sentence sounds. The second, the vocoder, does most of the work
but looks only at nearby frames, so it gives the same samples when it is run a piece at a time.
"""

from collections.abc import Iterator

import numpy as np
import onnx

from .onnx import Floats, Network, Stop

_OVERLAP = 12
"""In frames of about 12 ms: how far the vocoder looks to each side."""
_FIRST_PIECE = 32
_LONGEST_PIECE = 256


class Vocoder:
    def __init__(self, model: onnx.ModelProto, threads: int | None) -> None:
        self._input = model.graph.input[0].name
        self._network = Network(model.SerializeToString(), threads)

    def pieces(self, frames: Floats, stop: Stop) -> Iterator[Floats]:
        """Each piece is twice the last, and is made while the ones before it play."""
        start, size, count = 0, _FIRST_PIECE, frames.shape[-1]
        while start < count:
            end = count if count - start < size + 2 * _OVERLAP else start + size
            first = max(start - _OVERLAP, 0)
            window = np.ascontiguousarray(frames[..., first : end + _OVERLAP])
            samples = self._network.run({self._input: window}, stop)[0].ravel()
            hop = len(samples) // window.shape[-1]
            yield samples[(start - first) * hop : (end - first) * hop]
            start, size = end, min(2 * size, _LONGEST_PIECE)


def take_vocoder(model: onnx.ModelProto, threads: int | None) -> Vocoder | None:
    """Afterwards `model` gives frames in place of samples. None if it is built in another way."""
    graph, audio = model.graph, model.graph.output[0].name
    upsampling = next((node for node in graph.node if node.op_type == "ConvTranspose"), None)
    if upsampling is None:
        return None
    frames = onnx.helper.make_tensor_value_info(upsampling.input[0], onnx.TensorProto.FLOAT, None)
    needed, nodes = {audio}, list[onnx.NodeProto]()
    for node in reversed(graph.node):
        if needed.intersection(node.output) - {frames.name}:
            nodes.insert(0, node)
            needed.update(node.input)
    if any(each.name in needed for each in graph.input):
        return None
    weights = [each for each in graph.initializer if each.name in needed]
    part = onnx.helper.make_graph(nodes, "vocoder", [frames], graph.output[:1], weights)
    vocoder = onnx.helper.make_model(
        part, opset_imports=model.opset_import, ir_version=model.ir_version
    )
    _remove_users(graph, frames.name)
    graph.output[0].CopyFrom(frames)
    return Vocoder(vocoder, threads)


def _remove_users(graph: onnx.GraphProto, value: str) -> None:
    derived, indices = {value}, []
    for index, node in enumerate(graph.node):
        if derived.intersection(node.input):
            derived.update(node.output)
            indices.append(index)
    for index in reversed(indices):
        del graph.node[index]
