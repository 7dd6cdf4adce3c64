"""A logged statement has parameters where it had literals, and those take a new type too easily."""

from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment
from rehearsal_pipeline.impact.resolve.resolution import Pair, resolve
from rehearsal_pipeline.impact.types.judge import TypeChangeJudge
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.tokens import scan


def hidden_literals(pair: Pair, type_judge: TypeChangeJudge, after: Session) -> Assessment:
    types = zip(pair.before.parameter_types, pair.after.parameter_types, strict=False)
    retyped = {f"${number}" for number, (was, now) in enumerate(types, 1) if was != now}
    if not retyped:
        return UNAFFECTED
    conversion = type_judge.conversion
    if type_judge.edge_values.old.category in "NB":
        # Such a literal has a type of its own: `zip = 10115` fails once zip is text.
        sql = pair.before.sql
        tokens = (token for token in scan(sql) if token.text in retyped)
        casts = (Edit(p.start, p.end, f"({p.text}::{conversion.column.type})") for p in tokens)
        may_fail = resolve(after, apply_edits(sql, casts), pair.context).failure is not None
    else:
        may_fail = bool(type_judge.storing.misfits)
    if not may_fail:
        return UNAFFECTED
    parameters = tuple(sorted(retyped, key=lambda name: int(name[1:])))
    reason = message("recorded_without_values", parameters=parameters, type=conversion.type)
    return Assessment("unknown", reason)
