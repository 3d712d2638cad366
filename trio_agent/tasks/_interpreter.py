"""Uses the LLM for a language that the rules lack. The rules still check what it gives."""

import json
import logging
import re
from typing import Literal

from attrs import define, field
from pydantic import BaseModel

from ..actors.errors import ConfigError, ProviderError, describe
from ..session._session import Session

logger = logging.getLogger("trio_agent")

_READ = """\
A caller was asked: {question}
The answer so far: {known}
The caller now said: {text}

What kind of reply is that?
"answer": it gives, continues or corrects the answer. Put the whole answer so far in "value", \
as {form}. Apply any spelling, and add nothing that was not said.
"yes" or "no": it plainly agrees or disagrees, and gives nothing more.
"other": it is a question, a request, or a refusal to answer.
"unclear": anything else, or you are in doubt."""
_TRANSLATE = """\
Translate the text below into the language of this question ({language}): {question}
Keep anything in braces as it is. Give only the translation.

{text}"""


class Meaning(BaseModel):
    kind: Literal["answer", "yes", "no", "other", "unclear"]
    value: str = ""


@define
class Interpreter:
    _session: Session
    _language: str
    _question: str
    _translations: dict[str, str] = field(factory=dict)

    async def read(self, text: str, asked: str, known: object, form: str) -> Meaning | None:
        """None if there is no LLM, or it fails."""
        quoted = {"question": asked, "known": str(known or ""), "text": text}
        fields = {name: json.dumps(each, ensure_ascii=False) for name, each in quoted.items()}
        meaning = await self._ask(_READ.format(form=form, **fields), Meaning)
        return meaning if isinstance(meaning, Meaning) else None

    async def translate(self, text: str) -> str:
        """The English stays if the translation loses a placeholder or adds one."""
        if text not in self._translations:
            prompt = _TRANSLATE.format(language=self._language, question=self._question, text=text)
            given = str(await self._ask(prompt, None) or text)
            fits = _placeholders(given) == _placeholders(text)
            self._translations[text] = given if fits else text
        return self._translations[text]

    async def _ask(self, prompt: str, schema: type[Meaning] | None) -> object:
        try:
            return await self._session.ask(prompt, schema=schema, chat_ctx=())
        except (ConfigError, ProviderError) as error:
            logger.warning(
                "a task fell back on English for %r: %s", self._language, describe(error)
            )
            return None


def _placeholders(text: str) -> list[str]:
    return sorted(re.findall(r"\{\w+\}|[{}]", text))
