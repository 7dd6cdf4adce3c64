"""Get the ALTER TABLE through as someone in a hurry would: by dropping what is in its way."""

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.dependents import dependents
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.sandbox.loader import SKIP_TRIGGERS
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.names import dollar_quote, quote
from rehearsal_pipeline.sql.sqlstates import (
    CONSTRAINT_VIOLATION_CLASS,
    DEPENDENT_OBJECTS_STILL_EXIST,
)


def apply_with_drops(session: Session, target: Target) -> str:
    """Make the change in the caller's transaction, and give the script that did it."""
    failure = session.attempt(target.statement).failure
    if failure is None:
        return target.statement
    if failure.sqlstate == DEPENDENT_OBJECTS_STILL_EXIST:
        cascading = f"{target.statement} CASCADE"
        if not (failure := session.attempt(cascading).failure):
            return cascading
    for carried in (False, True) if target.conversion else ():
        session.execute("SAVEPOINT retyping")
        statements, failure = _retyped(session, target, carried=carried)
        if failure is None:
            return ";\n".join(statements)
        session.execute("ROLLBACK TO retyping")
    assert failure
    may_quote_a_row = failure.sqlstate.startswith(CONSTRAINT_VIOLATION_CLASS)
    why = failure.condition if may_quote_a_row else failure.message
    raise InvalidRequest(f"PostgreSQL refuses this change: {why}.")


def _retyped(
    session: Session, target: Target, *, carried: bool
) -> tuple[tuple[str, ...], Failure | None]:
    """`carried`: the default, constraints and indexes go too, and come back if they can."""
    assert target.conversion
    family = (relation.oid for relation in target.family)
    in_the_way = dependents(session, family, target.old, carried=carried)
    column = target.altering(f"ALTER COLUMN {quote(target.old)}")
    resets = carried and target.column.default and not target.column.generated
    statements = [dependent.drop for dependent in in_the_way]
    if resets:
        statements.append(f"{column} DROP DEFAULT")
    statements.append(target.altering(target.conversion.clause))
    for statement in statements:
        if failure := session.attempt(statement).failure:
            return (), failure
    again = [d.create for d in reversed(in_the_way) if d.create and carried]
    if resets and target.conversion.default:
        again.append(f"{column} SET DEFAULT {target.conversion.default}")
    return (*statements, *(sql for sql in again if not session.attempt(sql).failure)), None


def remove_unconvertible(session: Session, target: Target) -> bool:
    """Delete the rows on which the conversion fails, so that the rest can be judged."""
    conversion, table = target.conversion, target.table.quoted
    if conversion is None:
        return False
    body = f"""
        DECLARE r record;
        BEGIN FOR r IN SELECT tableoid, ctid, * FROM {table} LOOP
            BEGIN
                DECLARE stored {conversion.type} := {conversion.unstored(row="r.")};
                BEGIN
                    IF stored IS NULL AND {target.column.not_null}
                      THEN RAISE not_null_violation; END IF;
                END;
            EXCEPTION WHEN OTHERS THEN
                DELETE FROM {table} t WHERE (t.tableoid, t.ctid) = (r.tableoid, r.ctid);
            END;
        END LOOP; END"""
    count = f"SELECT count(*) FROM {table}"
    session.begin()
    session.execute(SKIP_TRIGGERS.format("true"))
    before = session.value(count)
    session.attempt(f"DO {dollar_quote(body)}")
    removed = session.value(count) != before
    session.commit()
    return removed
