"""What a batch needs of the processes that share it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol, TypeVar

Value = TypeVar("Value")


class Team(Protocol):
    """All members see the same files under the same paths, and make the same calls in order."""

    @property
    def first(self) -> bool: ...

    def share(self, items: Sequence[Value]) -> Sequence[Value]:
        """This member's part."""

    def gather(self, value: Value) -> list[Value]:
        """Every member's value."""

    def failing_together(self) -> AbstractContextManager[None]:
        """A block in which one member's UserError is raised in all."""


class Alone:
    first = True

    def share(self, items: Sequence[Value]) -> Sequence[Value]:
        return items

    def gather(self, value: Value) -> list[Value]:
        return [value]

    def failing_together(self) -> AbstractContextManager[None]:
        return nullcontext()
