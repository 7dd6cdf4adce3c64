"""Find types for the parameters of a statement that PostgreSQL cannot type by itself.

A log has `$1` where the statement had `5`, or where a driver sent a value with its type. With the
type gone, `sum(CASE WHEN paid THEN $1 ELSE $2 END)` sums text. The server's errors steer a search
for types with which the statement resolves.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from rehearsal_pipeline.impact.resolve.resolution import Context, Guess, type_oids
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql import sqlstates
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.statements import inner_query
from rehearsal_pipeline.sql.tokens import identifiers, tokenize

# What a parameter of the wrong type can cause.
OF_TYPES = (
    sqlstates.AMBIGUOUS_FUNCTION,
    sqlstates.AMBIGUOUS_PARAMETER,
    sqlstates.CANNOT_COERCE,
    sqlstates.DATATYPE_MISMATCH,
    sqlstates.INDETERMINATE_DATATYPE,
    sqlstates.UNDEFINED_FUNCTION,
    sqlstates.WRONG_OBJECT_TYPE,
)
# The types of literals come first, and then those that drivers send.
_USUAL = (
    *("integer", "text", "numeric", "boolean", "bigint", "interval", "timestamp with time zone"),
    *("date", "timestamp without time zone", "double precision", "jsonb", "uuid"),
    *("integer[]", "text[]"),
)
_MAX_ATTEMPTS = 4000  # about a second. A statement that needs more stays unresolved
_COMPARISONS = frozenset({"=", "<", ">", "<=", ">=", "<>", "!=", "like", "ilike"})
_AFTER_A_CONDITION = frozenset({"and", "or", "then", ")", ",", "where", "order", "limit", ""})

_Guesses = dict[int, Guess]  # by the parameter's number


def likely_types(sql: str, schema: Schema) -> list[str]:
    """The usual types, and those of the columns that the statement names, and arrays of those."""
    named = identifiers(sql)
    relations = (relation for relation in schema.relations.values() if relation.name in named)
    columns = (a for relation in relations for a in relation.attributes if a.name in named)
    own = sorted({column.type for column in columns if column.typmod < 0})
    return list(dict.fromkeys([*_USUAL, *own, *(f"{t}[]" for t in own if not t.endswith("]"))]))


def with_guessed_types(
    session: Session, sql: str, context: Context, schema: Schema
) -> Context | None:
    """The context with as few guesses as make the statement resolve. None if none are found."""
    key = with_guessed_types, sql, context
    memory = session.memory
    if key not in memory:
        with context.entered(session):
            guesses = _Search(session, inner_query(sql) or sql, likely_types(sql, schema)).run()
        memory[key] = replace(context, guesses=tuple(sorted(guesses.values()))) if guesses else None
    found: Context | None = memory[key]
    return found


class _Search:
    def __init__(self, session: Session, sql: str, types: list[str]) -> None:
        self._session, self._sql, self._types = session, sql, types
        self._attempts = 0
        tokens = tokenize(sql)
        keys = ["", "", *(token.key for token in tokens), ""]
        self._uses = [
            (int(token.text[1:]), token.start, _takes_its_type(*keys[index + 1 : index + 4]))
            for index, token in enumerate(tokens)
            if token.kind == "parameter"
        ]

    def run(self) -> _Guesses | None:
        """Follow each new error as soon as it looks like progress, and keep the rest for later."""
        start, first = self._attempt({})
        if first is None:
            return start
        seen = {self._identity(start, first)}
        pending = deque([(first, self._moves(start, first))])
        while pending and self._attempts < _MAX_ATTEMPTS:
            was, moves = pending[0]
            if (move := next(moves, None)) is None:
                pending.popleft()
                continue
            guesses, failure = self._attempt(move[0])
            if failure is None:
                return self._fewest(guesses)
            if failure.sqlstate not in OF_TYPES:
                continue
            if (identity := self._identity(guesses, failure)) in seen:
                continue
            seen.add(identity)
            is_further = (failure.position or len(self._sql)) > (was.position or 0)
            add = (
                pending.appendleft if is_further or not _names(failure, move[1]) else pending.append
            )
            add((failure, self._moves(guesses, failure)))
        return None

    def _attempt(self, guesses: _Guesses) -> tuple[_Guesses, Failure | None]:
        """A parameter that nothing asks a type of, as in `concat($1, name)`, becomes text."""
        while True:
            failure = self._failure(self._sql, guesses)
            number = _untyped_parameter(failure)
            if number is None or number in guesses:
                return guesses, failure
            guesses = guesses | {number: Guess(number, "text", matters=False)}

    def _failure(self, sql: str, guesses: _Guesses) -> Failure | None:
        self._attempts += 1
        oids = type_oids(self._session, guesses.values())
        with self._session.scratch():
            return self._session.describe(sql, oids).failure

    def _identity(self, guesses: _Guesses, failure: Failure) -> tuple[object, ...]:
        """Like errors with no place of their own differ in how far the server got."""
        is_placed = failure.position is not None and "unnest" not in failure.message
        return failure.position, failure.message, () if is_placed else self._reached(guesses)

    def _reached(self, guesses: _Guesses) -> tuple[int, ...]:
        """Where the parameters stand that the server comes to before it fails."""
        reached = []
        for number, start, _ in self._uses:
            missing = Edit(start, start + len(f"${number}"), '"?"')
            failure = self._failure(apply_edits(self._sql, [missing]), guesses)
            if failure and failure.sqlstate == sqlstates.UNDEFINED_COLUMN:
                reached.append(start)
        return tuple(reached)

    def _moves(self, guesses: _Guesses, failure: Failure) -> Iterator[tuple[_Guesses, str]]:
        """One parameter at a time, those nearest to the error first."""
        at = (
            max(self._reached(guesses), default=0) if failure.position is None else failure.position
        )
        uses = sorted(self._uses, key=lambda use: (use[2], abs(use[1] - at)))
        types = sorted(self._types, key=lambda name: not _names(failure, name))
        for number in dict.fromkeys(use[0] for use in uses):
            for name in types:
                yield guesses | {number: Guess(number, name)}, name

    def _fewest(self, guesses: _Guesses) -> _Guesses:
        for number in [guess.number for guess in guesses.values() if guess.matters]:
            fewer, failure = self._attempt({n: g for n, g in guesses.items() if n != number})
            guesses = guesses if failure else fewer
        return guesses


def _takes_its_type(before: str, _: str, after: str) -> bool:
    """Whether it is most likely typed well already, as in `id = $1` and `$1::date`."""
    is_compared = before in _COMPARISONS and after in _AFTER_A_CONDITION
    return is_compared or after in ("::", "as") or before in ("limit", "offset")


def _names(failure: Failure, type_name: str) -> bool:
    return type_name.rpartition(".")[2] in failure.message


def _untyped_parameter(failure: Failure | None) -> int | None:
    if failure is None or failure.sqlstate != sqlstates.INDETERMINATE_DATATYPE:
        return None
    number = failure.message.rpartition("$")[2]
    return int(number) if number.isdecimal() else None
