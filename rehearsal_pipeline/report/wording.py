"""Turn a message into its sentence, by the Jinja template that `messages/*.toml` has for its code.

A parameter that is itself a message reaches the template in words. Besides Jinja's own filters
there are `count`, `listed` and `sentence`.
"""

import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined, Template, UndefinedError
from pydantic import BaseModel

from rehearsal_pipeline.model.message import IN_WORDS, Message, Parameter, count

CODE_MARK = "\ufdd0"  # a noncharacter, which Unicode keeps for such use within a program
_code_mark = ContextVar("code_mark", default="`")


@contextmanager
def marking_code() -> Iterator[None]:
    """Meanwhile our own code stands between `CODE_MARK`s, which tells it from users' backticks."""
    token = _code_mark.set(CODE_MARK)
    try:
        yield
    finally:
        _code_mark.reset(token)


def code(text: str) -> str:
    return f"{_code_mark.get()}{text}{_code_mark.get()}"


def in_words(message: Message) -> str:
    params = {name: _shown(value) for name, value in message.params.items()}
    try:
        return _template(templates()[message.code], _code_mark.get()).render(params)
    except (KeyError, UndefinedError):
        # Another version of Rehearsal stored it, with a code or parameters that this one lacks.
        details = ", ".join(f"{name}: {value}" for name, value in params.items())
        return message.code.replace("_", " ") + (f" ({details})" if details else "")


def all_in_words(messages: Iterable[Message], separator: str = " ") -> str:
    return separator.join(map(in_words, messages))


def worded(model: BaseModel, **options: Any) -> dict[str, Any]:
    """As JSON for users, with a sentence in place of each message."""
    return model.model_dump(mode="json", context={IN_WORDS: in_words}, **options)


@cache
def templates() -> dict[str, str]:
    found: dict[str, str] = {}
    for file in files("rehearsal_pipeline.report").joinpath("messages").iterdir():
        found |= tomllib.loads(file.read_text("utf-8"))
    return found


def listed(items: Sequence[object], last: str = "and") -> str:
    """As in `a, b and c`."""
    *first, final = [str(item) for item in items] or [""]
    return f"{', '.join(first)} {last} {final}" if first else final


def brief(text: str, room: int = 240) -> str:
    """Its start, for a list. Code that is cut still ends."""
    if len(text) <= room:
        return text
    return text[:room] + CODE_MARK * (text[:room].count(CODE_MARK) % 2) + "…"


def _sentence(clause: str) -> str:
    """With a capital letter and a full stop."""
    return clause[:1].upper() + clause[1:].removesuffix(".") + "."


def _shown(value: Parameter) -> object:
    if isinstance(value, tuple):
        return [_shown(item) for item in value]
    return in_words(value) if isinstance(value, Message) else value


@cache
def environment() -> Environment:
    found = Environment(undefined=StrictUndefined)
    found.filters.update(count=count, listed=listed, sentence=_sentence)
    return found


@cache
def _template(source: str, code_mark: str) -> Template:
    return environment().from_string(source.replace("`", code_mark))
