"""An LLM in the part of a caller."""

import math
import random
import re

from ..actors.messages.chat import ChatItem, ChatMessage
from ..session._session import Session
from ._file import Caller
from ._line import EvalLine

_BRIEF = """\
You are playing a person who has phoned a business. You are the caller, never the assistant.
Your goal: {goal}
Your manner: {manner}
Each message is what you have just heard. Answer with only the words that you say next, in a \
sentence or two. Make up no details beyond your goal unless you must.
To press keys, answer like this: [press 123#]
To stay silent and wait, answer: [wait]
Once your goal is met, or plainly cannot be, answer: [hang up]"""
_SILENCE = "(silence)"
_ACTION = re.compile(r"\[\s*(hang ?up|wait|press)\b([^\]]*)\]", re.IGNORECASE)
_GREETING_WAIT, _REPLY_WAIT, _LONG_WAIT = 2.0, 8.0, 60.0
_BARGE_IN_AFTER = (4, 10)


async def play(
    caller: Caller, line: EvalLine, llm: Session, *, max_turns: int, barge_in: float, seed: int
) -> bool:
    """Talk until one side hangs up. False if the turns ran out first."""
    brief = _BRIEF.format(goal=caller.goal, manner=caller.manner)
    memory: list[ChatItem] = [ChatMessage("system", brief)]
    chance, patience = random.Random(f"{caller.name} {seed}"), _GREETING_WAIT
    for turn in range(max_turns + 1):
        cuts_in = chance.random() < barge_in
        most_words = chance.randint(*_BARGE_IN_AFTER) if cuts_in else math.inf
        heard = await line.listen(patience, most_words) or _SILENCE
        if line.is_closed:
            return True
        scripted = caller.says[turn : turn + 1]
        answer = scripted[0] if scripted else await llm.ask(heard, chat_ctx=memory)
        memory += [ChatMessage("user", heard), ChatMessage("assistant", answer)]
        actions = {name.lower().replace(" ", ""): rest for name, rest in _ACTION.findall(answer)}
        if words := _ACTION.sub("", answer).strip().strip('"'):
            await line.say(words)
        if "press" in actions:
            line.press(re.sub(r"[^\d*#]", "", actions["press"]))
        if "hangup" in actions:
            # What they said last may be the yes that a tool is waiting for.
            await line.listen(_REPLY_WAIT if words else 0.0, math.inf)
            return True
        patience = _LONG_WAIT if "wait" in actions else _REPLY_WAIT
    return False
