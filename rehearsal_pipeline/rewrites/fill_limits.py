"""What can stop a fill, though the plain ALTER minds none of it: it is no UPDATE."""

from collections.abc import Sequence

from rehearsal_pipeline.model.message import Message, first_few, message
from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.rewrites.made import table_named
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.plan_script import block

_FORCED = """SELECT oid FROM pg_catalog.pg_class
    WHERE oid = ANY ($1::oid[]) AND relrowsecurity AND relforcerowsecurity ORDER BY relname"""
_UNCHECKED = """SELECT DISTINCT conname FROM pg_catalog.pg_constraint
    WHERE conrelid = ANY ($1::oid[]) AND contype IN ('c', 'n') AND NOT convalidated ORDER BY 1"""


def with_limits(session: Session, steps: Sequence[Step]) -> tuple[list[Step], list[Message]]:
    """The steps, and what to know before running them. None of them has run in the session."""
    oids = ["{" + ",".join(str(step.fills) for step in steps if step.fills) + "}"]
    guarded, notes = list(steps), []
    if forced := [table_named(session, oid or "") for (oid,) in session.execute(_FORCED, oids)]:
        trying = (f"PERFORM FROM ONLY {table.sql} WHERE false;" for table in forced)
        guard = Statement(block("\n".join(["SET LOCAL row_security = off;", *trying])))
        purpose = "Stop before anything changes if row security would hide rows from the fill."
        first = next(at for at, step in enumerate(steps) if step.kind != "setting")
        guarded.insert(first, Step("transaction", (guard,), purpose))
        notes.append(message("fill_needs_all_rows", tables=first_few(t.name for t in forced)))
    if unchecked := [name or "" for (name,) in session.execute(_UNCHECKED, oids)]:
        notes.append(message("fill_meets_unchecked_rows", checks=first_few(unchecked)))
    return guarded, notes
