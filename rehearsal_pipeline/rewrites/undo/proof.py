"""Run an undo as psql would: on the migrated database, and on rows where they can matter."""

from collections.abc import Sequence

from rehearsal_pipeline.execution.run import FailedStep, run_steps
from rehearsal_pipeline.execution.steps import Step, steps_of
from rehearsal_pipeline.execution.way_back import schema_difference
from rehearsal_pipeline.findings.awkward_run import run_on_awkward_rows
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.model.message import first_few, message
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.rewrites.undo.errors import NoUndo
from rehearsal_pipeline.rewrites.undo.items import Item
from rehearsal_pipeline.rows.populate import populate
from rehearsal_pipeline.rows.row_maker import RowMaker
from rehearsal_pipeline.sandbox.introspect import read_schema
from rehearsal_pipeline.sandbox.pg_dump import dump_statements
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sql.redaction.secrets import is_masked, without_secrets

# The sandbox has this off, and a production server has it on.
_AS_IN_PRODUCTION = "SET check_function_bodies = on;\n"


def require_restores(sandbox: Sandbox, migrated: str, sql: str, original: list[str]) -> None:
    if is_masked(sql):
        raise NoUndo(message("script_holds_password"))
    steps = _steps(sql)
    if any(step.why_not for step in steps):
        raise NoUndo(message("undo_not_wholly_run"))
    with sandbox.brief_copy(migrated) as session:
        failed = run_steps(session, steps)
        restored = [] if failed else dump_statements(sandbox, session)
    if failed:
        raise NoUndo(message("undo_fails", statement=failed.step.part.headline, error=failed.error))
    if difference := schema_difference(original, restored):
        lines = (*difference.missing_lines, *difference.added_lines)
        names = first_few(without_secrets(line.statement) for line in lines)
        raise NoUndo(message("undo_ends_elsewhere", definitions=names))


def require_takes_rows(run: MigrationRun, sql: str, to_try: Sequence[Item]) -> None:
    """On awkward rows that the old schema allows, as the migration leaves them."""
    witnesses = _witnesses(to_try)
    tried = run_on_awkward_rows(run, [*_steps(sql), *witnesses])
    if to_try and tried.delta is None:
        raise NoUndo(message("undo_not_tried", name=to_try[0].label))
    _require_passed(tried.down_failure, witnesses, to_try)


def require_takes_new_rows(
    sandbox: Sandbox, migrated: str, sql: str, to_try: Sequence[Item], tables: set[int]
) -> None:
    """Where the migration is not at hand: on rows that are made for the new schema."""
    witnesses = _witnesses(to_try)
    with sandbox.brief_copy(migrated) as session:
        schema = read_schema(session)
        oids = sorted(tables & schema.relations.keys())
        for oid in oids:
            parents = (key.parent for key in schema.relations[oid].foreign_keys)
            oids += sorted({*schema.children.get(oid, ()), *parents}.difference(oids))
        populate(RowMaker(session, schema, {}), [schema.relations[oid] for oid in oids], ())
        failed = run_steps(session, [*_steps(sql), *witnesses])
    _require_passed(failed, witnesses, to_try)


def _steps(sql: str) -> list[Step]:
    return steps_of(Script(_AS_IN_PRODUCTION + sql))


def _witnesses(to_try: Sequence[Item]) -> list[Step]:
    """Each fails if the trial had no value in its column or table, and so has shown nothing."""
    queries = (
        f"SELECT 1 / count({item.identity}) FROM {item.place};\n"
        if item.kind == "column"
        else f"SELECT 1 / count(*) FROM {item.identity};\n"
        for item in to_try
    )
    return steps_of(Script("".join(queries)))


def _require_passed(
    failed: FailedStep | None, witnesses: list[Step], items: Sequence[Item]
) -> None:
    if failed and failed.step in witnesses:
        raise NoUndo(message("undo_not_tried", name=items[witnesses.index(failed.step)].label))
    if failed:
        statement = failed.step.part.headline
        raise NoUndo(message("undo_fails_on_rows", statement=statement, error=failed.error))
