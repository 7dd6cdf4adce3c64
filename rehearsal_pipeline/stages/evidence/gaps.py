"""Build gaps: the things that the evidence does not show."""

from collections.abc import Callable, Sequence

from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.records.evidence import Gap

MAX_OF_ONE_KIND = 20


def blind_spot(code: str, text: Message) -> Gap:
    """It is disclosed, and lowers no verdict."""
    return Gap(severity="blind_spot", code=code, text=text)


def missing(code: str, text: Message) -> Gap:
    """It asks for review."""
    return Gap(severity="missing", code=code, text=text)


def many_missing(code: str, texts: Sequence[Message], rest: Callable[[int], Message]) -> list[Gap]:
    """A gap for each of the first texts, and one that counts the rest."""
    shown = list(texts[:MAX_OF_ONE_KIND])
    if len(texts) > MAX_OF_ONE_KIND:
        shown.append(rest(len(texts) - MAX_OF_ONE_KIND))
    return [missing(code, text) for text in shown]
