"""What a task can make of one turn."""

from typing import Generic, TypeAlias, TypeVar

from attrs import frozen

T = TypeVar("T")
Draft = TypeVar("Draft")


@frozen
class Answer(Generic[T]):
    value: T
    guessed: bool = False
    """Part of it was not said outright, so it is always read back."""
    goes_on: bool = False
    """It adds to what was read back, which was therefore not rejected."""


@frozen
class Partial(Generic[Draft]):
    draft: Draft
    prompt: str
    is_progress: bool = True


@frozen
class Unusable:
    prompt: str


Reading: TypeAlias = Answer[T] | Partial[Draft] | Unusable | None
