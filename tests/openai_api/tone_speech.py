"""Speech that a test server can really hear: each word is a tone of its own pitch."""

from itertools import groupby

import numpy as np

WORD = 0.2
COUGH = "*cough*"
_WORDS = "tell me a story wait stop what time is it one two three four"
VOCABULARY = [COUGH, *_WORDS.split()]
_WINDOW = 0.02


def _pitch(word):
    return 300 + 150 * VOCABULARY.index(word)


def utter(text, rate=16000):
    times = np.arange(round(WORD * rate)) / rate
    tones = [np.sin(2 * np.pi * _pitch(word) * times) for word in text.split()]
    return (np.concatenate(tones) * 9000).astype(np.int16)


def quiet(seconds, rate=16000):
    return np.zeros(round(seconds * rate), np.int16)


def is_loud(samples):
    return np.abs(samples.astype(float)).mean() > 1000


def recognise(samples, rate):
    """(word, start, end) for each word. Audio that was sent twice is heard twice."""
    size = round(_WINDOW * rate)
    windows = samples[: len(samples) // size * size].reshape(-1, size)
    heard, time = [], 0.0
    for word, run in groupby(map(_word_in, windows)):
        length = len(list(run)) * _WINDOW
        if word not in (None, COUGH):
            heard += [(word, time, time + length)] * round(length / WORD)
        time += length
    return heard


def _word_in(window):
    if not is_loud(window):
        return None
    pitch = np.abs(np.fft.rfft(window)).argmax() / _WINDOW
    return min(VOCABULARY, key=lambda word: abs(_pitch(word) - pitch))
