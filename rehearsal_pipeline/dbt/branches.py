"""Read what a build does not show: Jinja that another target or variable would take."""

import re
from collections.abc import Iterable, Iterator, Mapping

from rehearsal_pipeline.dbt.templates import TABLE, TAG, without_lookups
from rehearsal_pipeline.sql.tokens import tokenize

_STRING = re.compile(r"""'[^']*'|"[^"]*\"""")
_SQL_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
_STATEMENT = re.compile(r"\{%[-+]?\s*(\w+)(.*?)[-+]?%\}", re.DOTALL)
_IF = re.compile(r"\bif\b")
_BINDINGS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"\{%[-+]?\s*(?:set|for)\s+(\w+)(.*?)%\}",
        r"\{%[-+]?\s*do\s+(\w+)\.(.*?)%\}",
    )
]
_BLOCK = re.compile(r"\{%[-+]?\s*(?:set|macro)\s+(\w+)")
_SET_BLOCK = re.compile(r"\{%[-+]?\s*set\s+\w+\s*[-+]?%\}.*?endset\s*[-+]?%\}", re.DOTALL)
_STAR = re.compile(r"(?i)(\bselect|\bdistinct|[,.])\s*\*|\bnatural\b|get_columns_in_relation")


def has_word(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<![\w$]){re.escape(word)}(?![\w$])", text, re.IGNORECASE))


def names_in_a_branch(column: str, texts: list[str], variables: Mapping[str, str]) -> bool:
    """Whether a condition guards the column, or a variable or macro that yields it."""
    texts = [without_lookups(text) for text in texts]
    carriers = {name for name, value in variables.items() if has_word(value, column)}

    def names(text: str) -> bool:
        jinja = " ".join(TAG.findall(text))
        sql = _SQL_COMMENT.sub(" ", TAG.sub(" ", text))
        return has_word(" ".join([sql, *_STRING.findall(jinja)]), column) or not (
            carriers.isdisjoint(re.findall(r"\w+", jinja))
        )

    bound = [binding for text in texts for binding in _bindings(text)]
    while more := {name for name, value in bound if name not in carriers and names(value)}:
        carriers |= more
    return any(names("".join(_guarded(text))) for text in texts)


def _bindings(text: str) -> Iterator[tuple[str, str]]:
    """Each name that Jinja sets or defines as a macro, with the text that gives its value."""
    for pattern in _BINDINGS:
        for name, value in pattern.findall(text):
            yield name, f"{{{{{_IF.split(value)[0]}}}}}"
    for block in (text, *_SET_BLOCK.findall(text)):
        head = _BLOCK.match(block.lstrip())
        if head and (block is not text or "macro" in head[0]):
            yield head[1], block


def _guarded(text: str) -> Iterator[str]:
    """The parts under a condition. Not the conditions, which name a column to leave it out."""
    blocks: list[bool] = []  # for each open `if` and `for`, whether it has a condition
    position = 0
    for tag in TAG.finditer(text):
        if any(blocks):
            yield f"{text[position : tag.start()]}\n"
        position = tag.end()
        statement = _STATEMENT.fullmatch(tag[0])
        word, rest = statement.groups() if statement else ("", "")
        if word == "if":
            blocks.append(rest.strip() != "execute")
        elif word == "for":
            blocks.append(bool(_IF.search(rest)))
            if any(blocks):
                yield f"{{{{{_IF.split(rest)[0]}}}}}"
        elif word in ("endif", "endfor"):
            del blocks[-1:]
        elif word != "elif" and (any(blocks) or _IF.search(_STRING.sub("", tag[0]))):
            yield tag[0]


def may_use(column: str, texts: Iterable[str], variables: Mapping[str, str]) -> bool:
    """Whether Jinja that was never compiled may use the column. It errs towards yes."""
    text = without_lookups("\n".join(texts))
    values = (value for name, value in variables.items() if has_word(text, name))
    return (
        has_word(" ".join([text, *values]), column)
        or bool(_STAR.search(text))
        or takes_whole_rows(TAG.sub(f" {TABLE} ", text))
    )


def takes_whole_rows(sql: str) -> bool:
    """Whether a relation's row is used as one value, as in `to_jsonb(o)` or `o::text`."""
    tokens = tokenize(sql)
    keys = [token.name or token.key for token in tokens] + [""] * 4
    relations = set()
    for index, key in enumerate(keys):
        if key in ("from", "join", ")"):
            at = index if key == ")" else index + 1
            while keys[at + 1] == ".":
                at += 2
            alias = keys[at + 2] if keys[at + 1] == "as" else keys[at + 1]
            relations |= {keys[at], alias}
    for index, token in enumerate(tokens):
        if token.name in relations and keys[index - 1] != ".":
            following = keys[index + (3 if keys[index + 1 : index + 3] == [".", "*"] else 1)]
            is_argument = keys[index - 1] in ("(", ",", ":") and following in (")", ",", "}")
            if following == "::" or (is_argument and _is_nested(keys[:index])):
                return True
    return False


def _is_nested(before: list[str]) -> bool:
    """Inside a call, and not just in a list of columns or relations."""
    depth = 0
    for key in reversed(before):
        if key in (")", "}"):
            depth += 1
        elif key in ("(", "{"):
            depth -= 1
        if depth < 0 or (depth == 0 and key in ("select", "from")):
            return depth < 0
    return False
