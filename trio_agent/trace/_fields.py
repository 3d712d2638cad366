"""How a field of a trace's record is checked, hidden, written from a message and read back."""

import math
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Protocol, TypeAlias, Union, get_args, get_origin

import attrs
from attrs import evolve, field, frozen

from ..actors.messages.events import Event, Private

LONGEST_CALL = 1e7

Record: TypeAlias = dict[str, Any]
Group: TypeAlias = Literal["setup", "hearing", "speaking", "job", "request", "decision"]


class References(Protocol):
    """Turns what JSON cannot hold into a record's value while recording, and back in a replay."""

    def agent(self, value: Any, /) -> Any: ...

    def spec(self, value: Any, /) -> Any: ...

    def options(self, value: Any, /) -> Any: ...


@frozen
class Field:
    shape: object
    """A type; or a list, tuple or dict of shapes; or another `Field`."""
    private: Private | None = None
    is_optional: bool = False
    """It may be null or missing. A field that is added to a released record must be."""
    attribute: str | None = None
    """The message's name for it, if that differs."""
    refers_to: Literal["agent", "spec", "options"] | None = None
    write: Callable[[Any], Any] | None = None
    read: Callable[[Any], Any] | None = None

    @property
    def maybe(self) -> "Field":
        return evolve(self, is_optional=True)

    def of(self, attribute: str) -> "Field":
        return evolve(self, attribute=attribute)


@frozen
class RecordType:
    name: str
    group: Group
    fields: Mapping[str, Field]
    message: type | None = None
    """The engine's message from which it is written, and which a replay makes of it."""
    only_if: Callable[[Any], bool] = field(default=lambda message: True)

    def write(self, message: object, references: object) -> Record:
        """`references` needs the methods of `References` that this row's fields call for."""
        record = {}
        for name, kind in self.fields.items():
            value = getattr(message, kind.attribute or name)
            if kind.write is not None:
                value = kind.write(value)
            if value is not None and kind.refers_to is not None:
                value = getattr(references, kind.refers_to)(value)
            record[name] = value if value is None else _as_json(value, kind.shape)
        return record

    def read(self, record: Record, references: References | None = None, **others: Any) -> Any:
        """The message. What an older trace lacks is left at the message's default."""
        assert self.message is not None
        values, declared = {}, attrs.fields_dict(self.message)
        for name, kind in self.fields.items():
            value, attribute = record.get(name), kind.attribute or name
            if kind.read is not None:
                value = kind.read(value)
            if value is not None and kind.refers_to is not None:
                value = getattr(references, kind.refers_to)(value)
            if value is not None or declared[attribute].default is attrs.NOTHING:
                values[attribute] = (
                    tuple(value)
                    if isinstance(value, list) and isinstance(kind.shape, list)
                    else value
                )
        return self.message(**values | others)


def _as_json(value: Any, shape: object) -> Any:
    """Providers and applications may give NumPy's numbers, or any true value for a flag."""
    if shape is float:
        return number(value)
    if isinstance(shape, list):
        return [_as_json(each, shape[0]) for each in value]
    return shape(value) if isinstance(shape, type) and shape in (bool, int, str) else value


def number(value: float | None) -> float | None:
    """A provider's number as JSON can hold it."""
    if value is None:
        return None
    return 0.0 if math.isnan(value) else max(1 - LONGEST_CALL, min(float(value), LONGEST_CALL - 1))


def fits(value: Any, shape: Any) -> bool:
    """Missing fields of a dict become None."""
    if type(shape) is Field:
        if value is None and shape.is_optional:
            return True
        shape = shape.shape
    if shape is float:
        return type(value) in (int, float) and abs(value) < LONGEST_CALL
    if shape is int:
        return type(value) is int and 0 <= value < 2**40
    if isinstance(shape, type):
        return isinstance(value, shape)
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(
            fits(value.setdefault(name, None), inner) for name, inner in shape.items()
        )
    if not isinstance(value, list):
        return False
    if isinstance(shape, tuple):
        return len(value) == len(shape) and all(map(fits, value, shape))
    return all(fits(each, shape[0]) for each in value)


def privacy_of(annotation: object) -> Private | None:
    marks = getattr(annotation, "__metadata__", ())
    return next((mark for mark in marks if isinstance(mark, Private)), None)


def event_fields(event: type[Event]) -> dict[str, Field]:
    """A record's fields, from the annotations of the event's class."""
    fields = {}
    for each in attrs.fields(event):
        kind = get_args(each.type)[0] if get_origin(each.type) is Annotated else each.type
        choices = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
        shape = str if get_origin(choices[0]) is Literal else choices[0]
        shape = shape if shape in (str, float, int, bool) else object
        fields[each.name] = Field(shape, privacy_of(each.type), NoneType in choices)
    del fields["t"]
    return fields
