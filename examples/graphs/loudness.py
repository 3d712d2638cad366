"""A side branch: says how loudly the caller spoke each utterance."""

from collections import deque

import numpy as np

from trio_agent import AudioFrame, SpeechEnded


async def measure(inbox, session):
    recent = deque(maxlen=1500)  # The VAD names an utterance only once it is over.
    async for message in inbox:
        if isinstance(message, AudioFrame):
            recent.append(message)
        elif isinstance(message, SpeechEnded):
            spoken = [f.to_floats() for f in recent if message.start <= f.start < message.end]
            if spoken:
                power = np.mean(np.concatenate(spoken) ** 2)
                session.emit("loudness", {"dbfs": round(10 * np.log10(power + 1e-10))})
