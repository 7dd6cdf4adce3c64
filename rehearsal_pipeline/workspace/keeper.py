"""Hands a stage's sandbox to the next stage of the same run, which would only load it again."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Keeper(Generic[T]):
    """Outside `keeping` it keeps nothing, and each stage works from the store alone."""

    def __init__(self) -> None:
        self.undrifted: Any = None  # the inputs of this run's last measurement that found no drift
        self._is_keeping = False
        self._kept: tuple[object, T, ExitStack] | None = None

    @contextmanager
    def keeping(self) -> Iterator[None]:
        self._is_keeping = True
        try:
            yield
        finally:
            self._is_keeping, self.undrifted = False, None
            self._let_go()

    def remember(self, inputs: object) -> None:
        self.undrifted = inputs if self._is_keeping else None

    def keep(self, key: object, value: T, stack: ExitStack) -> None:
        """Takes over what `stack` would close."""
        if self._is_keeping:
            self._let_go()
            self._kept = key, value, stack.pop_all()

    def enter(self, key: object, otherwise: AbstractContextManager[T], stack: ExitStack) -> T:
        """What was kept under the key, or else `otherwise`. `stack` closes either."""
        if self._kept and self._kept[0] == key:
            (_, value, kept), self._kept = self._kept, None
            stack.enter_context(kept)
            return value
        self._let_go()
        return stack.enter_context(otherwise)

    def _let_go(self) -> None:
        if self._kept:
            (_, _, kept), self._kept = self._kept, None
            kept.close()
