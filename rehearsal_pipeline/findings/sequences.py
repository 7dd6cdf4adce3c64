"""Which sequences a migration sets, and which go on from where they stood though it does."""

from collections.abc import Iterable

from rehearsal_pipeline.execution.run import run_steps
from rehearsal_pipeline.execution.steps import Step
from rehearsal_pipeline.impact.delta.delta import Delta
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.schema import Relation, Schema
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.tokens import words

_OWNED_SEQUENCES = """SELECT objid::int8, refobjid::int8 FROM pg_catalog.pg_depend
    WHERE classid = 'pg_catalog.pg_class'::regclass AND refobjsubid > 0 AND deptype IN ('a', 'i')"""
_NEXT = """SELECT last_value::numeric + CASE WHEN is_called THEN seqincrement ELSE 0 END
    FROM {}, pg_catalog.pg_sequence WHERE seqrelid = $1::regclass"""
# Far from its start and short of its end, and elsewhere for each sequence.
_ADVANCE = """SELECT pg_catalog.setval(seqrelid,
      (seqmin::numeric / 3 + seqmax::numeric / 3)::int8 + $2::int8)
    FROM pg_catalog.pg_sequence WHERE seqrelid = $1"""


def set_sequences(schema: Schema, session: Session, steps: list[Step]) -> set[int]:
    """Those that are set, other than to the highest value in use."""
    texts = (words(step.sql) for step in steps if step.sql and step.verb != "create")
    setting = [named for named in texts if named & {"restart", "setval"} and "max" not in named]
    if not setting:
        return set()
    owners = {int(a or 0): int(b or 0) for a, b in session.execute(_OWNED_SEQUENCES)}
    relations = schema.relations
    schemas = {relation.schema for relation in relations.values()}
    return {
        sequence.oid
        for sequence in relations.values()
        if sequence.kind == "S"
        for named in setting
        if {sequence.name, relations[owners.get(sequence.oid, sequence.oid)].name} & named
        if sequence.schema in named or named.isdisjoint(schemas)
    }


def continued_sequences(
    sandbox: Sandbox, delta: Delta, steps: list[Step], oids: Iterable[int]
) -> set[int]:
    """Those that give the same next number after the steps as before, from two starting points."""
    pairs = [
        (delta.before.relations[oid], now)
        for oid in sorted(oids)
        if (now := delta.relation_after(oid))
    ]
    for is_advanced in (False, True):
        if not pairs:
            break
        with sandbox.brief_copy() as session:
            for place, (was, _) in enumerate(pairs if is_advanced else ()):
                if session.run(_ADVANCE, [str(was.oid), str(place)]).failure:
                    return set()
            expected = [_next_number(session, was) for was, _ in pairs]
            with sandbox.beside(session) as own:
                if run_steps(own, steps):
                    return set()
            outcomes = zip(pairs, expected, strict=True)
            pairs = [pair for pair, n in outcomes if n and n == _next_number(session, pair[1])]
    return {was.oid for was, _ in pairs}


def _next_number(session: Session, sequence: Relation) -> str | None:
    query = _NEXT.format(sequence.quoted)
    return next(iter(session.run(query, [sequence.quoted]).rows), (None,))[0]
