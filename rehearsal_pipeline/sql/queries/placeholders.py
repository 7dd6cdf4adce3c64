"""Turn what drivers, tools and psql accept into what the server does, as reversible edits."""

import re
from collections.abc import Iterator
from functools import lru_cache

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.edits import Edit, apply_edits, character_offset, original_offset
from rehearsal_pipeline.sql.queries import templates
from rehearsal_pipeline.sql.queries.constants import stand_in, start_of_type
from rehearsal_pipeline.sql.queries.numbering import Part, Slot, numbered
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.syntax import index_of, try_parse
from rehearsal_pipeline.sql.tokens import Token, opening, scan, tokenize, top_level

_TYPED_LITERALS = frozenset({"interval", "date", "time", "timestamp", "timestamptz", "uuid"})
_INTERVAL_FIELDS = re.compile(r"(?i)(?:\s+(?:year|month|day|hour|minute|second|to)\b)+(?:\(\d\))?")
_LIST_FILTER = re.compile(r":(?:csv|list)\b")  # as in pg-promise's IN ($1:csv)
_NAMED_LIST = re.compile(r"<\w+>(?=\s*\))")  # as in JDBI's IN (<ids>)
_CLAUSE_ENDS = re.compile(r"(?i)\s*(?:\Z|\)|(?:group|order|limit)\b)")
# These are sent as values, so they can be nothing else.
_BOUND = re.compile(
    r"""%\(\w+\)[sdb] | %[sdb]\b | [:@$][A-Za-z_]\w*(?:!(?!=))? | :'\w+' | \?\d* | \#\{[\w.,= ]+\}
    | \$<[\w.]+> | \$\([\w.]+\) | \$/[\w.]+/ | %\{\w+\} | :\d+\b""",
    re.VERBOSE,
)
_SQLC_ARGUMENT = re.compile(r"""(?i)sqlc\.(?:n?arg|slice)\s*\(\s*['"]?(\w+)['"]?\s*\)""")
SQLC_EMBED = re.compile(r"""(?i)sqlc\.embed\s*\(\s*([\w."]+)\s*\)""")
_SUBSTITUTION = re.compile(rf"(?>{templates.SUBSTITUTION})(?![\w.{{])")
_IN_TYPED_LITERAL = re.compile(r"%[sd(]|[{?]|\$\d|(?<![\d:]):[A-Za-z_]")
_IN_ANY_LITERAL = re.compile(r"\A%[sd]\Z|%\(\w+\)s|\{\{\s*[A-Za-z_.][^{},]*\}\}|\$\{\w")
_THREE_PARTS = re.compile(r'[\w"]\s*\.\s*(?:\w+|"[^"]+")\s*\.\s*[\w"]')

# After these a template's text is taken for a value. Elsewhere it may be any SQL.
_COMPARING = frozenset(
    """= < > <= >= <> != like ilike between limit offset zone""".split()  # noqa: SIM905
)
_BEFORE_VALUE = _COMPARING | frozenset(
    """( , + - / || * % ^ & | ~ # ? @ -> ->> << >> => := and or not then else when case select
    where having in to escape first next""".split()  # noqa: SIM905
)


def server_edits(sql: str) -> list[Edit]:
    tokens = tokenize(sql)
    if tokens[0].key == "\\":
        return _client_copy(tokens)
    reader = _Reader(sql, tokens)
    edits = [*reader.edits, *numbered(reader.parts, is_query=is_query(sql))]
    return [*edits, *_database_names(sql, edits)]


class _Reader:
    """Finds the places that stand for values, and the macros."""

    def __init__(self, sql: str, tokens: list[Token]) -> None:
        self.parts: list[Part] = []
        self.edits: list[Edit] = []
        self._sql, self._tokens = sql, tokens
        self._seen: list[Token] = []  # one for each part
        self._openers: list[str] = []  # the word before each bracket that is open
        self._is_in_values = False
        done = 0
        for index, token in enumerate(tokens):
            if token.start >= done:
                done = self._read(index, token)
        slots = (part for part in self.parts if isinstance(part, Slot))
        if any(slot.name.startswith("%") for slot in slots):  # then the driver reads %% as %
            symbols = (token for token in self._seen if token.key == "%")
            doubled = (t.start for t in symbols if sql.startswith("%%", t.start))
            self.edits += [Edit(start, start + 1, "") for start in doubled]

    def _read(self, index: int, token: Token) -> int:
        """Where what it has read ends."""
        sql = self._sql
        if token.key == "{" and (comment := templates.COMMENT.match(sql, token.start)):
            self.edits.append(Edit(token.start, comment.end(), " "))
            return comment.end()
        if token.key == "sqlc" and (macro := SQLC_EMBED.match(sql, token.start)):
            self.edits.append(Edit(token.start, macro.end(), f"{macro[1]}.*"))
            self._add("*", token)
            return macro.end()
        if slot := self._slot(index, token):
            slot = self._in_grammar(slot)
            self._add(slot, token)
            return slot.end
        if token.key in ("(", "["):
            self._openers.append("values" if self._is_next_row() else self._previous())
        elif token.key in (")", "]") and self._openers:
            self._is_in_values = self._openers.pop() == "values"
        self._add("${" if token.key == "$" else token.key, token)  # "$" stands for a slot
        return token.end

    def _add(self, part: Part, token: Token) -> None:
        self.parts.append(part)
        self._seen.append(token)

    def _previous(self, back: int = 1) -> str:
        part = self.parts[-back] if len(self.parts) >= back else ""
        return "$" if isinstance(part, Slot) else part

    def _is_next_row(self) -> bool:
        return self._is_in_values and (self._previous(2), self._previous()) == (")", ",")

    def _slot(self, index: int, token: Token) -> Slot | None:
        sql, start = self._sql, token.start
        if token.kind == "parameter":
            listed = _LIST_FILTER.match(sql, token.end)
            return Slot(start, listed.end() if listed else token.end, token.text)
        if token.kind == "string":
            is_filled_in = self._is_filled_in(index, token)
            return Slot(start, token.end, f"'{start}") if is_filled_in else None
        if token.key == "sqlc" and (macro := _SQLC_ARGUMENT.match(sql, start)):
            return Slot(start, macro.end(), f"@{macro[1]}")
        if token.kind != "symbol":
            return None
        found = _SUBSTITUTION.match(sql, start) if self._follows_comparison() else None
        if found and templates.CONTROL.match(sql, start):
            return None
        if not found and self._expects_value(token):
            found = _BOUND.match(sql, start)
        if not found and self._openers[-1:] == ["in"] and self._previous() == "(":
            found = _NAMED_LIST.match(sql, start)
        if found is None or self._is_whole_clause(found):
            return None
        is_positional = found[0] in ("?", "%s", "%d", "%b", "{}")
        name = f"{found[0]}{start}" if is_positional else found[0].removesuffix("!")
        return Slot(start, found.end(), name)

    def _is_whole_clause(self, placeholder: re.Match[str]) -> bool:
        """Whether the placeholder stands for SQL and not for a value, as in `SELECT %s FROM`."""
        if self._previous() == "select":
            return opening(self._sql[placeholder.end() :], 1) == ["from"]
        is_condition = self._previous() in ("where", "having")
        return is_condition and bool(_CLAUSE_ENDS.match(self._sql, placeholder.end()))

    def _is_filled_in(self, index: int, literal: Token) -> bool:
        """Whether the client puts a value inside the literal's quotes, as in `interval '%s
        days'`."""
        following = [token.key for token in self._tokens[index + 1 : index + 3]] + ["", ""]
        is_cast = following[0] in ("::", "as") and following[1] in _TYPED_LITERALS
        if is_cast or self._previous() in _TYPED_LITERALS:
            return bool(_IN_TYPED_LITERAL.search(literal.value))
        is_pattern = self._previous() in ("like", "ilike")  # valid text, whatever it holds
        return (
            not is_pattern
            and self._follows_comparison()
            and bool(_IN_ANY_LITERAL.search(literal.value))
        )

    def _follows_comparison(self) -> bool:
        previous = self._previous()
        if previous in ("(", ",", "["):
            return self._openers[-1:] in (["in"], ["values"], ["any"], ["array"])
        if previous == "and":
            return "between" in (self._previous(back) for back in range(2, 6))
        return previous in _COMPARING or previous in _TYPED_LITERALS

    def _expects_value(self, token: Token) -> bool:
        previous = self._previous()
        touches = bool(self._seen) and self._seen[-1].end == token.start
        if touches and previous + token.key in ("<@", "@@", "^@", "@?", "%%", "??"):  # one operator
            return False
        if previous == "[":  # in a subscript, a colon begins a slice
            return token.key != ":" or self._previous(2) == "array"
        if previous in ("from", "on"):
            in_call = self._openers[-1:] in (["extract"], ["substring"], ["trim"])
            return in_call or self._previous(2) == "distinct"
        if previous in _TYPED_LITERALS:  # or a column of that name, before an operator
            return previous == "interval" or token.key not in ("%", "?")
        return previous in _BEFORE_VALUE

    def _in_grammar(self, slot: Slot) -> Slot:
        """Clients and pg_stat_statements put values where the grammar takes no parameter."""
        previous = self._previous()
        if (start := start_of_type(self._seen, is_logged=slot.name[1:].isdecimal())) is not None:
            kind = self._sql[start : self._seen[-1].end].replace("{", "{{").replace("}", "}}")
            fields = _INTERVAL_FIELDS.match(self._sql, slot.end) if previous == "interval" else None
            end = fields.end() if fields else slot.end
            return Slot(start, end, slot.name, f"CAST({{}} AS {kind})")
        following = next(scan(self._sql, slot.end), None)
        bracket = self._openers[-1] if self._openers else ""
        if constant := stand_in(self._seen, following.key if following else "", bracket):
            return Slot(slot.start, slot.end, slot.name, constant)
        if previous == "in":
            return Slot(slot.start, slot.end, slot.name, "({})")
        return slot


def _database_names(sql: str, edits: list[Edit]) -> Iterator[Edit]:
    """The `db.` of `db.schema.table`, since the sandbox's database has another name."""
    if not _THREE_PARTS.search(sql):
        return
    text = apply_edits(sql, edits)
    tree = try_parse(text)
    if tree is None:
        return
    nodes = index_of(tree)
    places = [node.location for node in nodes[pb.RangeVar] if node.catalogname]
    places += [node.location for node in nodes[pb.ColumnRef] if len(node.fields) == 4]
    places += [node.location for node in nodes[pb.FuncCall] if len(node.funcname) == 3]
    for place in places:
        start = original_offset(character_offset(text, place), edits)
        tokens = scan(sql, start)
        _, dot = next(tokens), next(tokens)
        yield Edit(start, dot.end, "")


def _client_copy(tokens: list[Token]) -> list[Edit]:
    """psql's \\copy is a COPY through the connection."""
    edits = [Edit(tokens[0].start, tokens[0].end, " ")]
    at = next((i for i, token in top_level(tokens[:-1]) if token.key in ("from", "to")), None)
    if at is not None:
        end = at + 1 + (tokens[at + 1].key == "program")
        while end + 1 < len(tokens) and tokens[end + 1].start == tokens[end].end:
            end += 1  # a path without quotes
        stream = "STDIN" if tokens[at].key == "from" else "STDOUT"
        edits.append(Edit(tokens[at + 1].start, tokens[min(end, len(tokens) - 1)].end, stream))
    return edits


@lru_cache(512)
def for_server(sql: str) -> str:
    return apply_edits(sql, server_edits(sql))
