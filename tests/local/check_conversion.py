"""Compares the converted models with `transformers`. Run it after changing the conversion:

pip install torch transformers && python tests/local/check_conversion.py
"""

import numpy as np
import soxr
import torch
import transformers

from trio_agent.providers.local._models import llama, whisper
from trio_agent.providers.local._models.mel import LogMel
from trio_agent.providers.local._models.onnx import Network, Stop
from trio_agent.providers.local._models.piper import Voice
from trio_agent.providers.local._store.store import Store

TEXT = "I would like to book a table for two people at seven this evening, near the window."


def compare(name, ours, theirs):
    ours, theirs = (torch.as_tensor(np.asarray(x)).log_softmax(-1) for x in (ours, theirs))
    divergence = float((theirs.exp() * (theirs - ours)).sum(-1).mean())
    agreement = float((ours.argmax(-1) == theirs.argmax(-1)).float().mean())
    print(f"{name}: KL {divergence:.4f}, same best token {agreement:.0%} of {len(ours)}")
    assert divergence < 0.05


def check_whisper(repository="openai/whisper-tiny"):
    voice = Voice(Store().get("en_US-ljspeech-medium"))
    samples = soxr.resample(voice.synthesize(TEXT, variation=0).samples, voice.sample_rate, 16000)
    processor = transformers.WhisperProcessor.from_pretrained(repository)
    mel = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    np.testing.assert_allclose(
        LogMel()(np.pad(samples, (0, 480000 - len(samples)))), mel, atol=1e-3
    )
    processor.tokenizer.set_prefix_tokens(language="en", task="transcribe")
    tokens = processor.tokenizer(" " + TEXT).input_ids[:-1]
    reference = transformers.WhisperForConditionalGeneration.from_pretrained(repository)
    theirs = reference(mel, decoder_input_ids=torch.tensor([tokens])).logits[0]
    folder = Store().get(repository, "stt")
    encoder = Network(folder / "encoder.onnx")
    audio = dict(zip(encoder.output_names, encoder.run({"mel": mel.numpy()}), strict=True))
    decoder = whisper._Decoder(Network(folder / "decoder.onnx"), audio, Stop())
    ours = [decoder.feed(tokens[0]), decoder.feed(*tokens[1:3]), *map(decoder.feed, tokens[3:])]
    compare(repository, ours, theirs[[0, *range(2, len(tokens))]])


def check_llama(repository="HuggingFaceTB/SmolLM2-135M-Instruct"):
    model = llama.Llama(Store().get(repository, "llm"))
    tokens = model._encode([("user", TEXT)])
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    messages = [{"role": "user", "content": TEXT}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    assert tokens == tokenizer(prompt).input_ids
    reference = transformers.AutoModelForCausalLM.from_pretrained(repository).float()
    cache = model._new_cache()
    starts = range(0, len(tokens), 2)
    ours = [cache.extend(tokens[start : start + 2], Stop()) for start in starts]
    theirs = reference(torch.tensor([tokens])).logits[0]
    compare(repository, ours, theirs[[min(start + 1, len(tokens) - 1) for start in starts]])


if __name__ == "__main__":
    with torch.no_grad():
        check_whisper()
        check_llama()
