"""A change of type that reads the table only for its checks needs no shadow.

A longer `varchar` is one. Its checks are added again as NOT VALID, and validated later.
"""

from collections.abc import Callable

from rehearsal_pipeline.model.safe_form import Statement
from rehearsal_pipeline.rewrites.made import known_ids
from rehearsal_pipeline.rewrites.running import run_statements
from rehearsal_pipeline.rewrites.swap.remade import constraints_in
from rehearsal_pipeline.rewrites.swap.twins import comment_on
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import spell


def with_later_checks(
    session: Session, retype: Statement, reads_much: Callable[[Statement], bool]
) -> tuple[Statement, ...]:
    """What stands in its place, or nothing if it would still read the table."""
    with session.scratch():
        known = known_ids(session)
        if session.run(retype.sql).failure:
            return ()
        remade = constraints_in(session, known)
    checks = [
        each for each in remade if each.kind == "c" and each.is_valid and not each.is_inherited
    ]

    def each_check(verb: str) -> list[Statement]:
        texts = (f"ALTER TABLE {c.table.sql} {verb} CONSTRAINT {spell(c.name)}" for c in checks)
        return [Statement(sql, retype.line) for sql in texts]

    with session.scratch():
        run_statements(session, each_check("DROP"))
        if not checks or reads_much(retype):
            return ()
    adding = (Statement(sql) for c in checks for sql in (c.adding(c.name), *comment_on(c)))
    return (*each_check("DROP"), retype, *adding, *each_check("VALIDATE"))
