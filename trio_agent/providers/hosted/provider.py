"""The settings that every hosted provider takes, and the checks on a vendor's own."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar, TypeAlias, TypeVar

from ...actors.core.runtime import Runtime
from ...actors.errors import ConfigError, TrioAgentError, suggest
from ...actors.ports import Provider
from .account import Account, Service
from .catalog import warn_if_ending
from .connection import LIVENESS

T = TypeVar("T")
Rule: TypeAlias = type | tuple[float, float] | frozenset[Any]
"""A type (`list` is a list of text), the least and greatest number, or the choices."""

_KINDS = {str: "text", bool: "true or false", list: "a list of text", dict: "a table"}
_COMMON: Mapping[str, Rule] = {
    "model": str,
    "language": str,
    "base_url": str,
    "api_key": str,
    "api_key_env": str,
    "liveness": (0.01, 600),
    "extra": dict,
}


def check_settings(owner: str, given: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    for name, value in given.items():
        if name not in rules:
            raise ConfigError(f"{owner} has no setting {name!r}. {suggest(name, rules)}")
        if value is not None and (wanted := _broken(rules[name], value)):
            raise ConfigError(f"{owner}: {name} must be {wanted}, not {value!r}")


def _broken(rule: Rule, value: Any) -> str | None:
    if isinstance(rule, tuple):
        holds = type(value) in (int, float) and rule[0] <= value <= rule[1]
        return None if holds else f"a number from {rule[0]:g} to {rule[1]:g}"
    if isinstance(rule, frozenset):
        holds = any(value == choice and type(value) is type(choice) for choice in rule)
        return None if holds else f"one of {', '.join(map(str, sorted(rule)))}"
    if rule is list:
        holds = isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)
    else:
        holds = isinstance(value, rule) and value != ""
    return None if holds else _KINDS[rule]


def primary(language: str | None) -> str | None:
    """A language tag without its region: "pt-BR" is "pt"."""
    return language and language.replace("_", "-").partition("-")[0].lower()


class HostedProvider(Provider):
    """`settings` are the vendor's own, under its names. `extra` is passed on unchecked."""

    service: Service
    account_class: ClassVar[type[Account]] = Account
    default_model: str | None = None
    """Without one, the user must name a model."""
    rules: ClassVar[Mapping[str, Rule]] = {}
    """For each setting, a type (`list` is a list of text), a range of numbers, or a frozenset."""

    def __init__(
        self,
        *,
        model: str | None = None,
        language: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        api_key_env: str | None = None,
        liveness: float = LIVENESS,
        extra: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        common = {"model": model, "language": language, "liveness": liveness, "extra": extra}
        check_settings(self.service.name, common | settings, {**_COMMON, **self.rules})
        try:
            json.dumps([extra, settings])
        except TypeError as error:
            raise ConfigError(f"{self.service.name}: a setting cannot be sent: {error}") from None
        self.model = model or self.default_model or ""
        if not self.model:
            raise ConfigError(f"{self.service.name} has no default model: write {self.label}MODEL")
        self.language = language
        self.account = self.account_class(
            self.service, base_url=base_url, api_key=api_key, api_key_env=api_key_env
        )
        self.liveness = liveness
        self.extra = dict(extra or {})
        self.settings = {name: value for name, value in settings.items() if value is not None}
        self.configure()
        self._warn_of_endings()

    def configure(self) -> None:
        """Check settings against each other, and state what this model can do."""

    def _warn_of_endings(self) -> None:
        warn_if_ending(self.service.name.lower(), self.model)

    def _opened(self, part: T | None) -> T:
        if part is None:
            raise TrioAgentError(f"use the provider that {type(self).__name__}.open() yields")
        return part

    def __repr__(self) -> str:
        return f"{type(self).__name__}(model={self.model!r})"

    @property
    def label(self) -> str:
        return f"{self.service.name.lower()}/{self.model}"

    async def prepare(self, runtime: Runtime) -> None:
        self.account.check()
        self.account.check_proxy()
