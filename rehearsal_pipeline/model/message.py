"""Something to tell the user, kept as a code and its parameters.

Records hold these and never a sentence, so that rewording changes no digest. The sentence for
each code is in `report/messages/`.
"""

from collections.abc import Iterable
from typing import Any, Union

from pydantic import (
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from rehearsal_pipeline.model.base import Frozen

# Names, SQL, numbers and other messages. Never English of our own, and never a value from a row.
Parameter = Union[bool, int, str, "Message", tuple[Union[int, str, "Message"], ...], None]

# Keys of pydantic's context.
IN_WORDS = "in_words"  # when dumping: the function that turns each message into its sentence
HOLDS_SENTENCES = "holds_sentences"  # when reading: the content is in format 1

STORED_SENTENCE = "stored_sentence"  # the code of a sentence that format 1 stored


class Message(Frozen):
    code: str
    params: dict[str, Parameter] = {}

    def __hash__(self) -> int:
        return hash((self.code, frozenset(self.params.items())))

    @model_validator(mode="before")
    @classmethod
    def _from_sentence(cls, value: object, info: ValidationInfo) -> object:
        if isinstance(value, str) and info.context and info.context.get(HOLDS_SENTENCES):
            return {"code": STORED_SENTENCE, "params": {"text": value}}
        return value

    @model_serializer(mode="wrap")
    def _as_asked(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        in_words = info.context.get(IN_WORDS) if info.context else None
        return in_words(self) if in_words else dump(self)


def message(code: str, /, **params: Parameter) -> Message:
    """Write the code as a literal, so that a test can hold each call against its sentence."""
    return Message(code=code, params=params)


def first_few(names: Iterable[str], most: int = 3) -> Message:
    """As in `a, b, c and 4 more`, so that a sentence stays short."""
    distinct = tuple(dict.fromkeys(names))
    return message("first_few", names=distinct[:most], more=len(distinct[most:]))


def count(number: int, noun: str, plural: str | None = None) -> str:
    """For logs, errors and reports. A message holds the bare number."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
