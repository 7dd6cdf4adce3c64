"""The scripts of a plan as values: each statement with its timeouts and its transaction.

`PlanScript.text` writes a script, and that text is what gets signed. `read_statements` gives the
statements of such a text back, for whoever runs it one statement at a time.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from rehearsal_pipeline.sql.names import comment, dollar_quote, literal
from rehearsal_pipeline.sql.script import split
from rehearsal_pipeline.sql.tokens import opening, tokenize

NO_LIMIT = "0"  # PostgreSQL's value for a timeout that is off

Kind = Literal["begin", "commit", "setting", "work"]
_KINDS: dict[str, Kind] = {
    "begin": "begin",
    "commit": "commit",
    "set": "setting",
    "reset": "setting",
}


@dataclass(frozen=True)
class PlanStatement:
    """A timeout of None is left as it is: that of the enclosing part, or else of the session."""

    sql: str  # without its semicolon
    lock_timeout: str | None = None
    statement_timeout: str | None = None
    in_transaction: bool = False  # one is open after it has run: true of BEGIN, false of COMMIT

    @property
    def kind(self) -> Kind:
        return _KINDS.get(opening(self.sql)[0], "work")

    @property
    def is_do_block(self) -> bool:
        return opening(self.sql)[0] == "do"

    @property
    def timeouts(self) -> dict[str, str]:
        """Those that are given, under the names of their settings."""
        both = {"lock_timeout": self.lock_timeout, "statement_timeout": self.statement_timeout}
        return {name: value for name, value in both.items() if value is not None}


@dataclass(frozen=True)
class Comment:
    text: str


BLANK = Comment("")
Line = PlanStatement | Comment


@dataclass(frozen=True)
class Transaction:
    """Statements that take effect together."""

    lines: Sequence[Line]
    lock_timeout: str
    statement_timeout: str
    read_only: bool = False

    def spelled_out(self) -> Iterator[Line]:
        timeouts = {"lock_timeout": self.lock_timeout, "statement_timeout": self.statement_timeout}
        yield PlanStatement("BEGIN READ ONLY" if self.read_only else "BEGIN")
        yield from _setting(timeouts, local=True)
        yield BLANK
        yield from _with_own_timeouts(self.lines, timeouts, local=True)
        yield BLANK
        yield PlanStatement("COMMIT")


@dataclass(frozen=True)
class Autocommit:
    """Statements that each commit by themselves. The session's settings are reset afterwards."""

    lines: Sequence[Line]
    lock_timeout: str
    statement_timeout: str
    switched_off: Sequence[str] = ()  # other settings

    def spelled_out(self) -> Iterator[Line]:
        timeouts = {"lock_timeout": self.lock_timeout, "statement_timeout": self.statement_timeout}
        yield from _setting(timeouts, local=False)
        for name in self.switched_off:
            yield PlanStatement(f"SET {name} = off")
        yield from _with_own_timeouts(self.lines, timeouts, local=False)
        yield BLANK
        for name in (*timeouts, *self.switched_off):
            yield PlanStatement(f"RESET {name}")


Part = Line | Transaction | Autocommit


@dataclass(frozen=True)
class PlanScript:
    parts: Sequence[Part]

    @property
    def text(self) -> str:
        return "".join(f"{_text_of(line)}\n" for line in self._lines())

    def _lines(self) -> Iterator[Line]:
        for part in self.parts:
            if isinstance(part, Transaction | Autocommit):
                yield from part.spelled_out()
            elif isinstance(part, PlanStatement) and part.timeouts:
                raise ValueError("A statement with a timeout belongs in a part that resets it.")
            else:
                yield part


def block(body: str, declare: str = "") -> str:
    """A DO statement that runs this PL/pgSQL."""
    declarations = f"#variable_conflict use_column\nDECLARE\n{declare}\n" if declare else ""
    return "DO " + dollar_quote(f"\n{declarations}BEGIN\n{body}\nEND\n")


def read_statements(text: str) -> list[PlanStatement]:
    """Every statement of a script, also BEGIN, COMMIT and SET, with the timeouts then in force."""
    statements = []
    of_session: dict[str, str] = {}
    of_transaction: dict[str, str] = {}
    is_open = False
    for written in split(text):
        statement = PlanStatement(written.text)
        kind = statement.kind
        if kind == "begin":
            is_open = True
        elif kind == "commit":
            is_open = False
            of_transaction.clear()
        elif kind == "setting":
            name, value, is_local = _setting_in(written.text)
            if not is_local:
                of_transaction.pop(name, None)
            if value is None:
                of_session.pop(name, None)
            elif not is_local:
                of_session[name] = value
            elif is_open:
                of_transaction[name] = value
        in_force = of_session | of_transaction
        statements.append(
            replace(
                statement,
                lock_timeout=in_force.get("lock_timeout"),
                statement_timeout=in_force.get("statement_timeout"),
                in_transaction=is_open,
            )
        )
    return statements


def _setting_in(sql: str) -> tuple[str, str | None, bool]:
    """The name that a SET or RESET is about, its value (None for RESET), and whether LOCAL."""
    verb, *rest = tokenize(sql)
    names = [token.key for token in rest if token.key not in ("local", "session")]
    if verb.key == "reset" or not names:
        return next(iter(names), ""), None, False
    return names[0], rest[-1].text.strip("'"), rest[0].key == "local"


def _with_own_timeouts(
    lines: Sequence[Line], usual: Mapping[str, str], *, local: bool
) -> Iterator[Line]:
    """A statement whose timeouts are not the usual ones is put between SETs."""
    for line in lines:
        own = line.timeouts if isinstance(line, PlanStatement) else {}
        differing = {name: value for name, value in own.items() if value != usual[name]}
        yield from _setting(differing, local=local)
        yield line
        yield from _setting({name: usual[name] for name in differing}, local=local)


def _setting(timeouts: Mapping[str, str], *, local: bool) -> Iterator[PlanStatement]:
    for name, value in timeouts.items():
        if local:
            yield PlanStatement(f"SET LOCAL {name} = {literal(value)}")
        else:
            yield PlanStatement(f"SET {name} = {value if value == NO_LIMIT else literal(value)}")


def _text_of(line: Line) -> str:
    if isinstance(line, PlanStatement):
        return f"{line.sql};"
    return comment(line.text) if line.text else ""
