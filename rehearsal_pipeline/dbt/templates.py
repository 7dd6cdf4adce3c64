"""Edit a model's file, leaving its Jinja and its comments as they are."""

import json
import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from rehearsal_pipeline.dbt.graph import Node
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.tokens import Token, line_at, tokenize

TABLE = "rehearsal_the_table"  # one word in place of the table, however each text spells it
_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
TAG = re.compile(r"\{#.*?#\}|\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_LOOKUP = re.compile(r"\b(?:ref|source)\s*\([^()]*\)")
_OPENER = re.compile(r"\{(?=[{%#])")


def inert(text: str) -> str:
    """dbt renders every file as Jinja, and a name must come out as it went in."""
    return _OPENER.sub("{{ '{' }}", text)


def call(function: str, *arguments: str) -> str:
    quoted = (f"'{a}'" if re.fullmatch(r"[\w .-]+", a) else json.dumps(a) for a in arguments)
    return f"{function}({', '.join(quoted)})"


def without_lookups(code: str) -> str:
    """What `ref` and `source` name is in the graph, and need not be a table's name."""
    return _LOOKUP.sub("", _COMMENT.sub("", code))


def lookup_of(node: Node) -> tuple[str, ...]:
    """The arguments of the `source()` or `ref()` that names the node."""
    return (node.source_name, node.name) if node.source_name else (node.name,)


def lookups_in(code: str) -> set[tuple[str, ...]]:
    """What each `source()` and `ref()` names, in every branch."""
    tags = TAG.findall(_COMMENT.sub("", code))
    return {_arguments(found) for tag in tags for found in _LOOKUP.findall(tag)}


def _arguments(lookup: str) -> tuple[str, ...]:
    return tuple(text for _, text in re.findall(r"""(['"])(.*?)\1""", lookup))


def calls_to(anchors: Iterable[Node], code: str) -> Iterator[re.Match[str]]:
    """Each `source()` or `ref()` of these nodes."""
    wanted = set(map(lookup_of, anchors))
    uncommented = _COMMENT.sub(lambda match: " " * len(match[0]), code)
    for match in _LOOKUP.finditer(uncommented):
        if _arguments(match[0]) in wanted:
            yield match


class Template:
    """A file's SQL outside its Jinja, and where that turns up in the compiled text."""

    def __init__(self, code: str, anchors: Iterable[Node]) -> None:
        self.code = code
        self.calls = list(calls_to(anchors, code))
        self._plain = TAG.sub(lambda tag: re.sub(r"[^\n]", " ", tag[0]), code)
        alone = (
            Token("word", TABLE, tag.start(), tag.end())
            for tag in TAG.finditer(code)
            if any(tag[0].strip("{}-+ \t\r\n") == found[0] for found in self.calls)
        )
        self.tokens = sorted([*tokenize(self._plain), *alone], key=lambda token: token.start)

    def _origins(self, compiled: list[Token]) -> dict[int, Token]:
        """For each compiled token that was written out in the file, where."""
        blocks = _matched(compiled, self.tokens).get_matching_blocks()
        return {at + n: self.tokens[there + n] for at, there, size in blocks for n in range(size)}

    def hides(self, name: str, *compiled: str) -> bool:
        """Whether the file has the name in a branch that none of these compilations took."""
        seen = {token for text in compiled for token in self._origins(tokenize(text)).values()}
        return any(_is(token, name) and token not in seen for token in self.tokens)

    def line_of(self, compiled: str, line: int) -> int:
        tokens = tokenize(compiled)
        origins = self._origins(tokens)
        earlier = [origins[i] for i in origins if line_at(compiled, tokens[i].start) <= line]
        return line_at(self.code, earlier[-1].start) if earlier else 1

    def transferred(self, compiled: str, patched: str, alias: str | None) -> str | None:
        """The file with the same edits. None if one falls in what Jinja produced.

        The patch gives a table that it moves an alias, which is left out unless the file needs it.
        """
        was, now = tokenize(compiled), tokenize(patched)
        origins = self._origins(was)
        edits = []
        for kind, start, end, first, last in _matched(was, now).get_opcodes():
            is_our_alias = start == end and was[start - 1].text == TABLE
            if kind == "equal" or (is_our_alias and not alias):
                continue
            text = inert(patched[now[first].start : now[last - 1].end]) if last > first else ""
            if start < end and all(index in origins for index in range(start, end)):
                edit = Edit(origins[start].start, origins[end - 1].end, text)
            elif start == end and start - 1 in origins and text.lower().startswith(("as ", "::")):
                edit = Edit(origins[start - 1].end, origins[start - 1].end, _spaced(text))
            elif start == end and start in origins:
                gap = patched[now[last - 1].end : now[last].start] if last < len(now) else " "
                edit = Edit(origins[start].start, origins[start].start, text + gap)
            else:
                return None
            if self.code[edit.start : edit.end] != self._plain[edit.start : edit.end]:
                return None
            edits.append(edit._replace(text=self._cased(edit.text)))
        return apply_edits(self.code, edits)

    def _cased(self, text: str) -> str:
        """With our keywords in lower case, if the file writes its own so."""
        if not any(token.text == "select" for token in self.tokens):
            return text
        keywords = (token for token in tokenize(text) if token.text in ("AS", "SELECT", "FROM"))
        return apply_edits(text, (Edit(t.start, t.end, t.key) for t in keywords))

    def redirected(self, new_call: str, alias: str | None = None) -> str:
        """With another relation wherever the file asks for the table."""
        edits = [Edit(found.start(), found.end(), new_call) for found in self.calls]
        for token, following in zip(self.tokens, [*self.tokens[1:], None], strict=False):
            if alias and token.text == TABLE and not is_alias(following):
                edits.append(Edit(token.end, token.end, self._cased(f" AS {inert(alias)}")))
        return apply_edits(self.code, edits)


_AFTER_A_TABLE = frozenset(
    """where join inner left right full cross natural on using group order having limit offset
    fetch union intersect except window for tablesample qualify asof positional semi anti pivot
    unpivot""".split()  # noqa: SIM905
)


def is_alias(following: Token | None) -> bool:
    """Whether the token after a relation's name starts its alias, or a column of it."""
    if following is None:
        return False
    return following.key == "." or bool(following.name and following.key not in _AFTER_A_TABLE)


def _matched(first: list[Token], second: list[Token]) -> SequenceMatcher[str]:
    texts = [[token.text for token in side] for side in (first, second)]
    return SequenceMatcher(None, texts[0], texts[1], autojunk=False)


def _is(token: Token, name: str) -> bool:
    return (token.name or "").lower() == name.lower()


def _spaced(text: str) -> str:
    return text if text.startswith("::") else f" {text}"
