"""Get the plain statement through as someone in a hurry would: by dropping what is in its way."""

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.dependents import dependents
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.sandbox.loader import SKIP_TRIGGERS
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.names import dollar_quote, quote
from rehearsal_pipeline.sql.sqlstates import DEPENDENT_OBJECTS_STILL_EXIST

_HAS_DEPENDENTS = DEPENDENT_OBJECTS_STILL_EXIST


def force(session: Session, target: Target) -> str:
    """The script that does it. The change stays applied in the caller's transaction."""
    failure = session.attempt(target.statement).failure
    if failure is None:
        return target.statement
    if failure.sqlstate == _HAS_DEPENDENTS:
        cascading = f"{target.statement} CASCADE"
        if not (failure := session.attempt(cascading).failure):
            return cascading
    for carried in (False, True) if target.conversion else ():
        session.execute("SAVEPOINT forcing")
        statements, failure = _retyped(session, target, carried=carried)
        if failure is None:
            return ";\n".join(statements)
        session.execute("ROLLBACK TO forcing")
    assert failure
    why = failure.condition if failure.sqlstate[:2] == "23" else failure.message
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
    statements = [found.drop for found in in_the_way] + [f"{column} DROP DEFAULT"] * bool(resets)
    statements.append(target.altering(target.conversion.clause))
    for statement in statements:
        if failure := session.attempt(statement).failure:
            return (), failure
    again = [found.create for found in reversed(in_the_way) if found.create and carried]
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
