"""A statement whose parameters lost their types can be read in several ways. Each has to agree."""

from collections.abc import Iterator
from dataclasses import replace

from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.resolve.parameter_types import OF_TYPES, likely_types
from rehearsal_pipeline.impact.resolve.resolution import Context, Guess, Pair, resolve
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.impact import AFFECTED
from rehearsal_pipeline.sql.statements import call_arguments
from rehearsal_pipeline.sql.tokens import identifiers
from rehearsal_pipeline.sql.tree import walk


def in_every_reading(assessment: Assessment, pair: Pair, analysis: CallAnalysis) -> Assessment:
    """`assessment`, or else `unknown` if it rests on the type that a parameter was given."""
    if assessment.effect == "unknown" and not assessment.cleared_by:
        return assessment
    if pair.after.failure and pair.after.failure.sqlstate not in OF_TYPES:
        return assessment  # a missing name is missing in every reading
    sql, seen = pair.before.sql, {_operations(pair)}
    for guess in _other_guesses(pair, analysis):
        context = _with(pair.context, guess)
        if resolve(analysis.before, sql, context).failure:
            continue
        operations = _operations(analysis.pair(sql, context))
        if operations in seen:
            continue
        seen.add(operations)
        other = analysis.statement(sql, context)
        if assessment.effect in AFFECTED:
            if other.effect == "unaffected" and pair.context.guesses:
                return assessment.as_unknown(message("doubt_parameter_type", number=guess.number))
        elif other.effect != "unaffected":
            reason = message(
                "if_parameter_is", number=guess.number, type=guess.type, what=other.reason
            )
            return Assessment("unknown", reason, cause=other.cause)
    return assessment


def _other_guesses(pair: Pair, analysis: CallAnalysis) -> Iterator[Guess]:
    """For what we guessed, and for what PostgreSQL did when it chose among overloads."""
    sql, schema = pair.before.sql, analysis.schema
    for guess in (guess for guess in pair.context.guesses if guess.matters):
        yield from (Guess(guess.number, name) for name in likely_types(sql, schema))
    if not pair.before.parameter_types:
        return
    for name in sorted(identifiers(sql) & {r.name for r in analysis.reach.reached_routines}):
        overloads = [routine for routine in schema.routines.values() if routine.name == name]
        types = sorted({a.type for r in overloads for a in r.arguments if not a.is_polymorphic})
        tokens = (t for call in call_arguments(sql, name) for argument in call for t in argument)
        numbers = sorted({int(token.text[1:]) for token in tokens if token.kind == "parameter"})
        if len(overloads) > 1:
            yield from (Guess(number, kind) for number in numbers for kind in types)


def _with(context: Context, guess: Guess) -> Context:
    others = (other for other in context.guesses if other.number != guess.number)
    return replace(context, guesses=tuple(sorted([*others, guess])))


def _operations(pair: Pair) -> tuple[object, ...]:
    """Two readings that call the same functions, operators and casts fare alike."""
    sides = (pair.before, pair.after)
    if pair.before.tree is None:  # a CALL
        return pair.before.parameter_types, pair.after.failure
    calls = (tuple(filter(None, map(trees.function_of, walk(side.tree)))) for side in sides)
    return *calls, pair.after.failure
