"""A forgiving PostgreSQL lexer that keeps character offsets.

PostgreSQL's own scanner gives up on COPY data, psql commands and half-written text, all of
which turn up in the files that users have.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from rehearsal_pipeline.sql.names import fold, truncate

Kind = Literal["word", "quoted", "string", "number", "parameter", "symbol"]

_LETTER = r"A-Za-z_\x80-\ufefe\uff00-\U0010ffff"
_WORD = rf"[{_LETTER}][{_LETTER}0-9$]*"
_UESCAPE = r"\s*(?i:uescape)\s*'(.)'"
_NEXT = re.compile(
    rf"""(?:[ \t\r\n\f\v\ufeff]+|--[^\r\n]*)*+(?:
      (?P<comment>/\*)
    | (?P<dollar>\$(?:[{_LETTER}][{_LETTER}0-9]*)?\$)
    | (?P<string>[Ee]'(?:[^'\\]++|\\.|'')*+'?|[Uu]&'(?:[^']++|'')*+'{_UESCAPE}
        |(?:[BbXxNn]|[Uu]&)?'(?:[^']++|'')*+'?)
    | (?P<quoted>[Uu]&"(?:[^"]++|"")*+"{_UESCAPE}|(?:[Uu]&)?"(?:[^"]++|"")*+"?)
    | (?P<word>{_WORD})
    | (?P<parameter>\$[0-9]+)
    | (?P<number>[0-9]+(?:\.(?!\.)[0-9]*)?(?:[Ee][-+]?[0-9]+)?)
    | (?P<symbol>::|:=|\.\.|\|\||<<|>>|<>|!=|<=|>=|=>|->>?|.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_CHOSEN_ESCAPE = re.compile(rf"""(?<=['"]){_UESCAPE}\Z""")
_STRING_ESCAPE = re.compile(
    r"\\(?:([0-7]{1,3})|(x[0-9A-Fa-f]{1,2}|u[0-9A-Fa-f]{4}|U[0-9A-Fa-f]{8})|(.))", re.DOTALL
)
_SHORT = 20_000
_BACKSLASH = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}


class Token(NamedTuple):
    kind: Kind
    text: str
    start: int
    end: int

    @property
    def key(self) -> str:
        """What to compare with a keyword or a symbol."""
        return fold(self.text) if self.kind == "word" else self.text

    @property
    def name(self) -> str | None:
        """The identifier as PostgreSQL stores it."""
        if self.kind == "word":
            return truncate(fold(self.text))
        return truncate(self._unquoted('"')) if self.kind == "quoted" else None

    @property
    def value(self) -> str:
        """The content of a literal."""
        if self.kind != "string":
            return self.text
        if self.text[0] == "$":
            edge = self.text.index("$", 1) + 1
            return self.text[edge:-edge]
        content = self._unquoted("'")
        return _STRING_ESCAPE.sub(_escaped, content) if self.text[0] in "Ee" else content

    def _unquoted(self, mark: str) -> str:
        text, is_unicode = self.text, self.text[0] in "Uu"
        chosen = _CHOSEN_ESCAPE.search(text) if is_unicode else None
        end = chosen.start() if chosen else len(text)
        content = text[text.index(mark) + 1 : end - 1].replace(mark * 2, mark)
        if not is_unicode:
            return content
        escape = re.escape(chosen[1] if chosen else "\\")
        pattern = rf"{escape}(?:(\+[0-9A-Fa-f]{{6}}|[0-9A-Fa-f]{{4}})|({escape}))"
        return re.sub(pattern, lambda m: m[2] or _character(int(m[1], 16)), content)


def _escaped(match: re.Match[str]) -> str:
    octal, hexadecimal, other = match.groups()
    if other:
        return _BACKSLASH.get(other, other)
    return _character(int(octal, 8) if octal else int(hexadecimal[1:], 16))


def _character(code: int) -> str:
    """The character for an escape, or U+FFFD for one that cannot be sent to the server."""
    return chr(code) if 0 < code < 0xD800 or 0xDFFF < code <= 0x10FFFF else "\ufffd"


def scan(text: str, position: int = 0) -> Iterator[Token]:
    """Yield tokens. An unclosed quote or comment runs to the end of the text."""
    while match := _NEXT.match(text, position):
        group = str(match.lastgroup)
        start, position = match.span(group)
        if group == "comment":
            depth = 1
            while depth and (edge := _COMMENT_EDGE.search(text, position)):
                depth, position = depth + (1 if edge[0] == "/*" else -1), edge.end()
            if depth:
                yield Token("symbol", "/*", start, len(text))
                return
            continue
        if group == "dollar":
            close = text.find(match[group], position)
            position, group = len(text) if close < 0 else close + len(match[group]), "string"
        yield Token(group, text[start:position], start, position)  # type: ignore[arg-type]


def tokenize(text: str) -> list[Token]:
    return list(_remembered(text) if len(text) < _SHORT else scan(text))


@lru_cache(512)
def _remembered(text: str) -> tuple[Token, ...]:
    """The tokens of a text, cached because one statement is looked at many times."""
    return tuple(scan(text))


def opening(text: str, length: int = 4) -> list[str]:
    """The first few keywords of a statement, padded with empty strings."""
    keys = [token.key for token, _ in zip(scan(text), range(length), strict=False)]
    return keys + [""] * (length - len(keys))


def top_level(tokens: Sequence[Token]) -> Iterator[tuple[int, Token]]:
    """Tokens outside every bracket and CASE, with their indexes. Openers are included."""
    depth = 0
    for index, token in enumerate(tokens):
        key = "" if index and tokens[index - 1].key in (".", "as") and token.name else token.key
        if key in (")", "]", "end") and depth:
            depth -= 1
            continue
        if depth == 0:
            yield index, token
        depth += key in ("(", "[") or (
            key == "case" and (not index or tokens[index - 1].key != "end")
        )


def closing(tokens: Sequence[Token], index: int) -> int:
    """The index of the parenthesis that closes the one at `index`."""
    depth = 0
    for position in range(index, len(tokens)):
        depth += (tokens[position].key == "(") - (tokens[position].key == ")")
        if depth == 0:
            return position
    return len(tokens) - 1


def split_at(tokens: Sequence[Token], separator: str) -> list[Sequence[Token]]:
    cuts = [index for index, token in top_level(tokens) if token.key == separator]
    edges = zip([-1, *cuts], [*cuts, len(tokens)], strict=True)
    return [tokens[start + 1 : end] for start, end in edges]


def source_of(text: str, tokens: Sequence[Token]) -> str:
    return text[tokens[0].start : tokens[-1].end] if tokens else ""


def identifiers(text: str) -> set[str]:
    return {name for token in tokenize(text) if (name := token.name)}


def quoted_words(text: str) -> set[str]:
    """Names that could be spelled inside the string literals of this text."""
    found: set[str] = set()
    for token in tokenize(text) if "'" in text or "$" in text else ():
        if token.kind == "string":
            value = token.value
            found.add(value)
            found.update(re.findall(r'"([^"]+)"', value))
            for word in re.findall(_WORD, value):
                found.update((word, truncate(fold(word))))
            if '"' in value:  # a name inside it may be spelled with escapes
                found |= identifiers(value)
    return found


def words(text: str) -> set[str]:
    """Every name that this text could refer to, also by way of dynamic SQL."""
    return identifiers(text) | quoted_words(text)


def literals(text: str) -> list[str]:
    found = (token.value for token in scan(text) if token.kind in ("string", "number"))
    return list(dict.fromkeys(found))


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, max(offset, 0)) + 1


def body_of(statement: str) -> Token | None:
    """The code of a DO block or a function: its longest string."""
    strings = (token for token in scan(statement) if token.kind == "string")
    return max(strings, key=lambda token: len(token.text), default=None)
