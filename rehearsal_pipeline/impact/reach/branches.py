"""Whether a branch can be taken, given what is known about one call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rehearsal_pipeline.impact.reach.routines import Code
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code.plpgsql import Guard
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.names import literal
from rehearsal_pipeline.sql.tokens import Token, closing, source_of, split_at, tokenize

_KEYWORDS = frozenset(
    """and or not is null true false in like ilike between distinct from any all array upper lower
    coalesce varying""".split()  # noqa: SIM905
)
_DIFFERENT = (["<>"], ["!="], ["<"], [">"], ["is", "distinct", "from"])


@dataclass(frozen=True)
class KnownFacts:
    """Variables whose values are fixed, and the columns that an UPDATE leaves alone."""

    values: tuple[tuple[str, str, str | None], ...] = ()  # name, type, value
    untouched: frozenset[str] = frozenset()

    @property
    def texts(self) -> dict[str, str]:
        return {name: value for name, _, value in self.values if value is not None}


def constant_arguments(code: Code, arguments: list[list[Token]]) -> KnownFacts:
    """What one call fixes: its literal arguments, and the literal defaults of those it omits."""
    assert code.routine
    named = {a[0].name: a[2:] for a in arguments if len(a) > 2 and a[1].key in ("=>", ":=")}
    placed = [a for a in arguments if a and a[2:] not in named.values()]
    changing = {name for fragment in code.fragments for name in fragment.assigns}
    changing |= {v.name for f in code.fragments for block in f.scope[1:] for v in block.variables}
    values = []
    for number, argument in enumerate(code.routine.arguments, 1):
        if argument.mode != "i":
            break
        given = placed[number - 1] if number <= len(placed) else named.get(argument.name)
        tokens = split_at(given or tokenize(argument.default or ""), "::")[0]
        names = {argument.name, f"${number}"} - {""}
        if len(tokens) == 1 and _is_literal(tokens[0]) and not names & changing:
            value = None if tokens[0].key == "null" else tokens[0].value
            values += [(name, argument.type, value) for name in sorted(names)]
    return KnownFacts(tuple(values))


def _is_literal(token: Token) -> bool:
    return token.kind in ("string", "number") or token.key in ("true", "false", "null")


def with_trigger_arguments(sql: str, known: KnownFacts) -> str:
    tokens, texts = tokenize(sql), known.texts
    spans = (tokens[i : i + 4] for i, token in enumerate(tokens) if token.key == "tg_argv")
    edits = (
        Edit(span[0].start, span[-1].end, f"{literal(texts[_spelled(span)])}::text")
        for span in spans
        if _spelled(span) in texts
    )
    return apply_edits(sql, edits)


def can_run(guards: Iterable[Guard], known: KnownFacts, session: Session) -> bool | None:
    """True if the guards always hold, False if they never do, None if that depends on the rows."""
    answers = []
    for guard in guards:
        condition = guard.condition
        truth = _truth(condition, tokenize(condition), known, session) if condition else None
        answers.append(None if truth is None else truth == guard.holds)
    return _all(answers)


def _all(answers: list[bool | None]) -> bool | None:
    if False in answers:
        return False
    return None if None in answers else True


def _truth(text: str, tokens: Sequence[Token], known: KnownFacts, session: Session) -> bool | None:
    if not tokens:
        return None
    if tokens[0].key == "(" and closing(tokens, 0) == len(tokens) - 1:
        return _truth(text, tokens[1:-1], known, session)
    if len(parts := split_at(tokens, "or")) > 1:
        answers = [_truth(text, part, known, session) for part in parts]
        if True in answers:
            return True
        return None if None in answers else False
    if len(parts := split_at(tokens, "and")) > 1 and len(split_at(tokens, "between")) == 1:
        return _all([_truth(text, part, known, session) for part in parts])
    if _compares_untouched(tokens, known):
        return False
    return _evaluate(source_of(text, tokens), known, session)


def _compares_untouched(tokens: Sequence[Token], known: KnownFacts) -> bool:
    """NEW.x IS DISTINCT FROM OLD.x, for a column that the statement does not set."""
    keys = [token.name or token.key for token in tokens]
    return (
        len(keys) > 6
        and {keys[0], keys[-3]} == {"new", "old"}
        and keys[2] == keys[-1]
        and keys[2] in known.untouched
        and keys[3:-3] in _DIFFERENT
    )


def _spelled(tokens: Sequence[Token]) -> str:
    return "".join(token.name or token.text for token in tokens)


def _is_type(tokens: Sequence[Token], index: int) -> bool:
    before = [token.key for token in tokens[:index]]
    return before[-1:] == ["::"] or before[-3::2] == ["::", "."]


def _evaluate(condition: str, known: KnownFacts, session: Session) -> bool | None:
    values = {name: f"{literal(value)}::{type_name}" for name, type_name, value in known.values}
    edits, tokens, index = [], tokenize(condition), 0
    while index < len(tokens):
        token = tokens[index]
        # A variable is one token, a field such as new.status three, and tg_argv[0] four.
        spans = (tokens[index : index + length] for length in (4, 3, 1))
        named = next((span for span in spans if _spelled(span) in values), None)
        if named:
            edits.append(Edit(token.start, named[-1].end, f"({values[_spelled(named)]})"))
        elif token.kind == "parameter" or (
            token.name and token.key not in _KEYWORDS and not _is_type(tokens, index)
        ):
            return None
        index += len(named) if named else 1
    with session.scratch():
        reply = session.run(f"SELECT ({apply_edits(condition, edits)}) IS TRUE")
    return None if reply.failure else reply.rows[0][0] == "t"
