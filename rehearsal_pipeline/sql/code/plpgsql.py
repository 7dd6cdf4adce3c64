"""Cut a function body into the pieces of SQL that PostgreSQL resolves one at a time.

postgast's PL/pgSQL parser refuses types outside `public` and reports no offsets, and patches
need both. The control structure is small, so it is read from tokens here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.edits import apply_edits, blank
from rehearsal_pipeline.sql.syntax import Unreadable
from rehearsal_pipeline.sql.tokens import Token, closing, source_of, split_at, tokenize, top_level

Tokens = Sequence[Token]
FragmentKind = Literal["statement", "expression", "dynamic", "declaration"]

# Handlers that swallow the error which a missing column raises.
_CATCH_ALL = frozenset(
    {"others", "undefined_column", "ambiguous_column", "syntax_error_or_access_rule_violation"}
    | {"'42703'", "'42702'", "'42000'"}
)
QUIET_LEVELS = frozenset({"debug", "log", "info", "notice", "warning"})
_NO_SQL = frozenset({"null", "get", "close", "move", "commit", "rollback"})


@dataclass(frozen=True)
class Variable:
    name: str
    type: str  # or `ALIAS FOR ...`


@dataclass
class Block:
    label: str | None = None
    variables: list[Variable] = field(default_factory=list)


@dataclass(frozen=True)
class Guard:
    """A fragment runs only when `condition` is, or is not, true. None: we cannot say when."""

    condition: str | None
    holds: bool = True


@dataclass(eq=False)
class Fragment:
    kind: FragmentKind
    text: str  # an INTO clause is blanked out, so offsets still match the body
    start: int
    scope: tuple[Block, ...] = ()
    guards: tuple[Guard, ...] = ()
    assigns: tuple[str, ...] = ()
    using: tuple[str, ...] = ()  # the arguments of EXECUTE
    returned: bool = False
    opens_cursor: bool = False
    discarded: bool = False  # its value goes nowhere, or only into a message
    handlers: frozenset[str] = frozenset()  # the conditions that a block around it swallows
    is_fallback: bool = False  # it runs when a column is missing
    loops: tuple[int, ...] = ()  # around it, each by where it starts
    source: "Fragment | None" = None  # the cursor query whose row a FETCH assigns

    @property
    def caught(self) -> bool:
        return bool(self.handlers & _CATCH_ALL)


@dataclass
class Body:
    fragments: list[Fragment]
    conflict: str = "error"  # what wins when a name is both a variable and a column


def read_sql_body(body: str, scope: tuple[Block, ...]) -> Body:
    fragments = [Fragment("statement", s.text, s.start, scope) for s in script.split(body)]
    for fragment in fragments:
        fragment.returned = fragment is fragments[-1]
        fragment.discarded = not fragment.returned
    return Body(fragments, conflict="use_column")


def read_plpgsql(body: str, scope: tuple[Block, ...]) -> Body:
    reader = _Reader(body, scope)
    try:
        return reader.read()
    except (IndexError, ValueError, StopIteration, RecursionError) as error:
        raise Unreadable("the body is not complete PL/pgSQL") from error


class _Reader:
    def __init__(self, body: str, scope: tuple[Block, ...]) -> None:
        self.body, self.tokens, self.at = body, tokenize(body), 0
        self.scope = scope
        self.guards: tuple[Guard, ...] = ()
        self.fragments: list[Fragment] = []
        self.cursors: dict[str | None, Fragment | None] = {}

    def read(self) -> Body:
        conflict = "error"
        while self.key == "#":
            if self.tokens[self.at + 1].key == "variable_conflict":
                conflict = self.tokens[self.at + 2].key
            self.at += 3
        self.statement()
        return Body(self.fragments, conflict)

    @property
    def key(self) -> str:
        return self.tokens[self.at].key

    def until(self, *stops: str) -> Tokens:
        """Take tokens up to a stop word, and step over it."""
        rest = self.tokens[self.at :]
        length = next(index for index, token in top_level(rest) if token.key in stops)
        self.at += length + 1
        return rest[:length]

    def add(self, kind: FragmentKind, tokens: Tokens) -> Fragment:
        start = tokens[0].start if tokens else 0
        fragment = Fragment(kind, source_of(self.body, tokens), start, self.scope, self.guards)
        if tokens:
            self.fragments.append(fragment)
        return fragment

    def statements(self, *stops: str, under: Sequence[Guard] = ()) -> bool:
        """Read up to a stop word. True if the list ends by returning."""
        outer, returns = self.guards, False
        self.guards += tuple(under)
        while self.key not in stops:
            following = self.tokens[self.at + 1].key
            returns = self.key == "return" and following not in ("next", "query")
            self.statement()
        self.guards = outer
        return returns

    def statement(self) -> None:
        label = None
        if self.key == "<<":
            label, self.at = self.tokens[self.at + 1].name, self.at + 3
        if self.key in ("declare", "begin"):
            self.block(label)
        elif self.key in ("if", "case"):
            self.branches()
        elif self.key in ("loop", "while", "for", "foreach"):
            self.loop(label)
        else:
            self.simple(self.until(";"))

    def block(self, label: str | None) -> None:
        outer = self.scope
        self.scope += (Block(label),)
        while self.key != "begin":
            if self.key == "declare":
                self.at += 1
            else:
                self.declaration(self.until(";"))
        self.at += 1
        first = len(self.fragments)
        self.statements("exception", "end")
        protected = self.fragments[first:]
        self.at += self.key == "exception"
        while self.key == "when":
            conditions = {token.key for token in self.until("then")}
            start, handled = self.at, len(self.fragments)
            self.statements("when", "end", under=[Guard(None)])
            for fragment in self.fragments[handled:]:
                fragment.is_fallback = "undefined_column" in conditions
            if not _raises(self.tokens[start : self.at]):
                for fragment in (f for f in protected if f.kind != "declaration"):
                    fragment.handlers |= conditions
        rest = self.tokens[self.at : self.at + 3]
        self.at += next((i + 1 for i, token in enumerate(rest) if token.key == ";"), len(rest))
        self.scope = outer

    def declaration(self, tokens: Tokens) -> None:
        name, rest = tokens[0].name or "", tokens[1 + (tokens[1].key == "constant") :]
        keys = [token.key for token in rest]
        variables = self.scope[-1].variables
        if "cursor" in keys[:3]:
            at = keys.index("cursor") + 1
            arguments: list[Tokens] = []
            if keys[at] == "(":
                arguments = split_at(rest[at + 1 : closing(rest, at)], ",")
                at = closing(rest, at) + 1
            query = self.add("statement", rest[at + 1 :])
            inner = [Variable(a[0].name or "", source_of(self.body, a[1:])) for a in arguments]
            query.scope += (Block(None, inner),)
            self.cursors[name], query.opens_cursor = query, True
            variables.append(Variable(name, "refcursor"))
            return
        marks = [(i, token.key) for i, token in top_level(rest)]
        value_at = next((i for i, key in marks if key in (":=", "=", "default")), len(rest))
        type_end = next((i for i, key in marks if key in ("not", "collate")), value_at)
        type_tokens = rest[: min(type_end, value_at)]
        if "%" in keys[: len(type_tokens)]:
            self.add("declaration", type_tokens).guards = ()  # it is resolved on compiling
        self.add("expression", rest[value_at + 1 :]).assigns = (name,)
        variables.append(Variable(name, source_of(self.body, type_tokens)))

    def branches(self) -> None:
        subject = None
        if self.key == "case":
            self.at += 1
            subject = self.add("expression", self.until("when")).text
            self.at -= 1
        passed: list[Guard] = []
        exits: list[Guard] = []
        falls_through: list[str] = []
        stops = ("elsif", "elseif", "when", "else", "end")
        while self.key not in ("else", "end"):
            self.at += 1
            tokens = self.until("then")
            for part in split_at(tokens, ","):
                self.add("expression", part).guards += tuple(passed)
            text = source_of(self.body, tokens)
            condition = f"({subject}) IN ({text})" if subject else text
            if self.statements(*stops, under=[*passed, Guard(condition)]):
                exits.append(Guard(condition, holds=False))
            else:
                falls_through.append(f"({condition})")
            passed.append(Guard(condition, holds=False))
        if self.key == "else":
            self.at += 1
            if self.statements("end", under=passed):
                exits.append(Guard(" OR ".join(falls_through) or "false"))
        self.until(";")
        # An earlier branch that falls through can win over one that returns.
        certain = not falls_through or all(guard.holds for guard in exits)
        self.guards += tuple(exits) if certain or not exits else (Guard(None),)

    def loop(self, label: str | None) -> None:
        outer, head = self.scope, self.until("loop")
        keys = [token.key for token in head]
        if keys[:1] == ["while"]:
            self.add("expression", head[1:])
        elif keys[:1] == ["foreach"]:
            self.add("expression", head[keys.index("array") + 1 :])
        elif keys:
            targets, over = head[1 : keys.index("in")], head[keys.index("in") + 1 :]
            name = targets[0].name or ""
            bounds = split_at(over[over[0].key == "reverse" :], "..")
            if len(bounds) > 1:
                for part in (bounds[0], *split_at(bounds[1], "by")):
                    self.add("expression", part)
                self.scope += (Block(label, [Variable(name, "integer")]),)
            elif over[0].name in self.cursors:
                self.cursor_arguments(over[1:])
                self.scope += (Block(label, [Variable(name, "record")]),)
                self.fetch(over[0], targets)
            else:
                self.query(over).assigns = self.targets(targets)
        first, start = len(self.fragments), self.at
        self.statements("end")
        for fragment in self.fragments[first:]:
            fragment.loops += (start,)
        self.until(";")
        self.scope = outer

    def simple(self, tokens: Tokens) -> None:
        keys = [token.key for token in tokens] + ["", ""]
        assignment = _assignment_at(tokens)
        if assignment:
            self.add("expression", tokens[assignment + 1 :]).assigns = self.targets(
                tokens[:assignment]
            )
        elif not tokens or keys[0] in _NO_SQL:
            return
        elif keys[:2] == ["return", "query"]:
            self.query(tokens[2:]).returned = True
        elif keys[0] == "return":
            self.add("expression", tokens[1 + (keys[1] == "next") :]).returned = True
        elif keys[0] == "perform":
            self.add("expression", tokens[1:]).discarded = True
        elif keys[0] in ("exit", "continue"):
            self.add("expression", tokens[keys.index("when") + 1 :] if "when" in keys else [])
        elif keys[0] == "assert":
            for part in split_at(tokens[1:], ","):
                self.add("expression", part)
        elif keys[0] == "raise":
            message, *options = split_at(tokens, "using")
            for part in split_at(message, ",")[1:]:
                self.add("expression", part).discarded = True
            for part in split_at(options[0], ",") if options else []:
                self.add("expression", part[2:]).discarded = True
        elif keys[0] == "open":
            if "for" in keys[:5]:
                query = self.cursors[tokens[1].name] = self.query(tokens[keys.index("for") + 1 :])
                query.opens_cursor = True
            else:
                self.cursor_arguments(tokens[2:])
        elif keys[0] == "fetch":
            self.fetch(tokens[keys.index("into") - 1], tokens[keys.index("into") + 1 :])
        else:
            self.query(tokens)

    def query(self, tokens: Tokens) -> Fragment:
        """A statement or an EXECUTE, either of which may have an INTO clause."""
        into = _into_clause(tokens)
        targets = tokens[into.start + 1 : into.stop]
        if tokens[0].key == "execute":
            command, *using = split_at([*tokens[1 : into.start], *tokens[into.stop :]], "using")
            arguments = split_at(using[0], ",") if using else []
            # The expression that builds the command can name the column too.
            texts = [self.add("expression", part).text for part in (command, *arguments)]
            fragment = self.add("dynamic", command)
            fragment.using = tuple(texts[1:])
        else:
            fragment = self.add("statement", tokens)
            if targets:
                clause = blank(tokens[into.start].start, targets[-1].end)
                fragment.text = apply_edits(fragment.text, [clause.shifted(-fragment.start)])
        if targets:
            fragment.assigns = self.targets(targets[targets[0].key == "strict" :])
        return fragment

    def targets(self, tokens: Tokens) -> tuple[str, ...]:
        names = []
        for target in split_at(tokens, ","):
            if len(target) > 1:  # a field of a record has to exist
                self.add("expression", target)
            names.append(".".join(token.name for token in target if token.name))
        return tuple(names)

    def cursor_arguments(self, tokens: Tokens) -> None:
        for part in split_at(tokens[1:-1], ","):
            named = len(part) > 2 and part[1].key in (":=", "=>")
            self.add("expression", part[2:] if named else part)

    def fetch(self, cursor: Token, targets: Tokens) -> None:
        assigns = self.targets(targets)
        fragment = Fragment("expression", "NULL", cursor.start, self.scope, self.guards, assigns)
        fragment.source = self.cursors.get(cursor.name)
        self.fragments.append(fragment)


def _assignment_at(tokens: Tokens) -> int | None:
    """The index of the operator in `name.field[i] := ...`."""
    previous = "."
    for index, token in top_level(tokens):
        if token.key in (":=", "="):
            return index
        if token.key not in (".", "[") and previous != ".":
            break
        previous = token.key
    return None


def _into_clause(tokens: Tokens) -> slice:
    for index, token in top_level(tokens):
        if token.key == "into" and tokens[index - 1].key not in ("insert", "merge", "."):
            end = index + 2 + (tokens[index + 1].key == "strict")
            while end < len(tokens) and tokens[end].key in (".", ","):
                end += 2
            return slice(index, end)
    return slice(len(tokens), len(tokens))


def _raises(handler: Tokens) -> bool:
    return any(
        token.key == "raise" and handler[index + 1].key not in QUIET_LEVELS
        for index, token in enumerate(handler[:-1])
    )
