"""One's own turn detector: as on a radio, a turn lasts until the caller says "over"."""

import re

OVER = re.compile(r"\bover\W*$", re.IGNORECASE)


async def detect_turns(inbox, session):
    async for transcript in inbox:
        if transcript.is_final and OVER.search(transcript.text):
            session.commit_user_turn()
