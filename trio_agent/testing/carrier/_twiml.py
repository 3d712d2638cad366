"""One call at the stand-in: it follows its TwiML until that runs out or the call ends."""

from collections.abc import Iterable
from contextlib import suppress
from xml.etree.ElementTree import Element

import trio

from ..._net.websocket import SocketError
from ...actors.core.channels import open_service_nursery
from ._phone import Phone
from ._streams import Line

_SECONDS_PER_KEY = 0.2


class Leg:
    def __init__(self, kind: str, phone: Phone, verbs: Iterable[Element]) -> None:
        self.phone = phone
        self._line = Line(kind, phone)
        self._verbs: Iterable[Element] | None = verbs
        self._following = trio.CancelScope()

    def redirect(self, verbs: Iterable[Element]) -> None:
        self._verbs = verbs
        self._following.cancel()

    async def run(self, rooms: dict[str, list["Leg"]]) -> None:
        """Returns once the call has ended."""

        async def stop_at_end() -> None:
            await self.phone.wait_ended()
            nursery.cancel_scope.cancel()

        async with open_service_nursery() as nursery:
            nursery.start_soon(self._line.run)
            nursery.start_soon(stop_at_end)
            while (verbs := self._verbs) is not None:
                self._verbs, self._following = None, trio.CancelScope()
                with self._following:
                    for verb in verbs:
                        await self._follow(verb, rooms)
        self.phone.hang_up()

    async def _follow(self, verb: Element, rooms: dict[str, list["Leg"]]) -> None:
        if (stream := verb.find("Stream")) is not None:
            params = {each.attrib["name"]: each.attrib["value"] for each in stream}
            with suppress(SocketError):
                await self._line.stream(stream.attrib["url"], params)
        elif verb.tag == "Play":
            await trio.sleep(_SECONDS_PER_KEY * len(verb.attrib["digits"]))
            self.phone.keys += verb.attrib["digits"]
        elif (conference := verb.find("Conference")) is not None:
            await self._confer(conference, rooms)
        elif verb.tag == "Dial":
            self.phone.transferred_to = "".join(verb.itertext())
            await trio.sleep_forever()
        else:
            raise AssertionError(f"the stand-in does not know <{verb.tag}>")

    async def _confer(self, conference: Element, rooms: dict[str, list["Leg"]]) -> None:
        """No audio crosses it. One who comes after it has ended waits alone, as at Twilio."""
        room = rooms.setdefault(conference.text or "", [])
        for other in room:
            other.phone.joined_with, self.phone.joined_with = self.phone, other.phone
        room.append(self)
        try:
            await trio.sleep_forever()
        finally:
            room.remove(self)
            if conference.get("endConferenceOnExit") == "true":
                for other in room:
                    other._following.cancel()
