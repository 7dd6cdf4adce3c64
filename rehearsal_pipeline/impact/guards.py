"""Whether a branch can be taken, given what is known about one call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.names import literal
from rehearsal_pipeline.sql.plpgsql import Guard
from rehearsal_pipeline.sql.tokens import Token, closing, source_of, split_at, tokenize

_KEYWORDS = frozenset(
    """and or not is null true false in like ilike between distinct from any all array upper lower
    coalesce text integer int bigint numeric boolean date""".split()  # noqa: SIM905
)
_DIFFERENT = (["<>"], ["!="], ["is", "distinct", "from"])


@dataclass(frozen=True)
class Known:
    """Variables whose values are fixed, and the columns that an UPDATE leaves alone."""

    values: tuple[tuple[str, str, str], ...] = ()  # name, type, value
    untouched: frozenset[str] = frozenset()

    @property
    def texts(self) -> dict[str, str]:
        return {name: value for name, _, value in self.values}


def can_run(guards: Iterable[Guard], known: Known, session: Session) -> bool | None:
    """True if the guards always hold, False if they never do, None if that depends on the rows."""
    answers = []
    for guard in guards:
        condition = guard.condition
        truth = _truth(condition, tokenize(condition), known, session) if condition else None
        answers.append(None if truth is None else truth == guard.holds)
    return _all(answers)


def _all(answers: list[bool | None]) -> bool | None:
    return False if False in answers else None if None in answers else True


def _truth(text: str, tokens: Sequence[Token], known: Known, session: Session) -> bool | None:
    if not tokens:
        return None
    if tokens[0].key == "(" and closing(tokens, 0) == len(tokens) - 1:
        return _truth(text, tokens[1:-1], known, session)
    if len(parts := split_at(tokens, "or")) > 1:
        answers = [_truth(text, part, known, session) for part in parts]
        return True if True in answers else None if None in answers else False
    if len(parts := split_at(tokens, "and")) > 1 and len(split_at(tokens, "between")) == 1:
        return _all([_truth(text, part, known, session) for part in parts])
    if _compares_untouched(tokens, known):
        return False
    return _evaluate(source_of(text, tokens), known, session)


def _compares_untouched(tokens: Sequence[Token], known: Known) -> bool:
    """NEW.x IS DISTINCT FROM OLD.x, for a column that the statement does not set."""
    keys = [token.name or token.key for token in tokens]
    return (
        len(keys) > 6
        and {keys[0], keys[-3]} == {"new", "old"}
        and keys[2] == keys[-1]
        and keys[2] in known.untouched
        and keys[3:-3] in _DIFFERENT
    )


def _evaluate(condition: str, known: Known, session: Session) -> bool | None:
    values = {name: f"{literal(value)}::{type_name}" for name, type_name, value in known.values}
    edits = []
    for token in tokenize(condition):
        name = token.name or token.text
        if name in values:
            edits.append(Edit(token.start, token.end, f"({values[name]})"))
        elif token.kind == "parameter" or (token.name and token.key not in _KEYWORDS):
            return None
    with session.scratch():
        reply = session.run(f"SELECT ({apply_edits(condition, edits)}) IS TRUE")
    return None if reply.failure else reply.rows[0][0] == "t"
