"""A call with real models in a room that echoes: echo_call.py on|off SECONDS.

With cancellation on, a second voice speaks over the agent after SECONDS. It prints the events.
"""

import json
import sys

import numpy as np
import trio

from trio_agent import Agent, Graph, open_session
from trio_agent.actors.core.channels import drain
from trio_agent.actors.core.runtime import open_runtime
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.providers.local import PiperTTS
from trio_agent.transports import LocalAudio

STORY = (
    "The old lighthouse stands on a rock at the mouth of the river. "
    "Every evening the keeper climbs two hundred steps to light the lamp. "
    "Ships that pass in the night can see it from twenty miles away. "
    "In winter the waves are so high that no boat can land there for weeks. "
    "The keeper then lives on dried fish, and reads the same books again. "
    "When spring comes, thousands of birds return to build their nests. "
    "They stay until the autumn storms drive them south once more."
)
BARGE_IN = "Please stop for a moment because I have a question about the weather."


async def synthesize(runtime, tts, text):
    await tts.prepare(runtime)
    sender, chunks = trio.open_memory_channel(1000)
    await tts.speak(text, sender, None)
    frames = [chunk for chunk in drain(chunks) if isinstance(chunk, AudioFrame)]
    return AudioFrame(np.concatenate([frame.samples for frame in frames]), frames[0].sample_rate)


async def speak_in_room(frame):
    command = ["pacat", "--channels=1", f"--rate={frame.sample_rate}", "--latency-msec=60"]
    await trio.run_process(command, stdin=frame.samples.tobytes())


async def main(cancellation, barge_in_at):
    events = []
    all_is_said = trio.Event()
    if not cancellation:
        all_is_said.set()

    async def barge_in():
        await trio.sleep(barge_in_at)
        await speak_in_room(caller)
        all_is_said.set()
        await trio.sleep(15)
        session.close()

    async with open_runtime() as runtime, trio.open_nursery() as nursery:
        second_voice = PiperTTS(model="en_US-john-medium", variation=0)
        caller = await synthesize(runtime, second_voice, BARGE_IN)
        graph = Graph(llm="scripted", tts=PiperTTS(variation=0), turn_model=None)
        audio = LocalAudio(echo_cancellation=cancellation)
        async with open_session(Agent(greeting=STORY), audio, graph, runtime=runtime) as session:
            async for event in session.events():
                events.append(plain := event.to_dict())
                if event.type == "playback_started" and not all_is_said.is_set():
                    nursery.start_soon(barge_in)
                heard_a_turn = plain.get("item", {}).get("role") == "user"
                if (heard_a_turn and all_is_said.is_set()) or plain.get("interrupted") is False:
                    session.close()
        nursery.cancel_scope.cancel()
    return events


if __name__ == "__main__":
    print(json.dumps(trio.run(main, sys.argv[1] == "on", float(sys.argv[2]))))
