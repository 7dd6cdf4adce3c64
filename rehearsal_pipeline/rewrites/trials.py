"""Hold a rewrite against the script as written: the schema, the rows, and running it again."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rehearsal_pipeline.execution.run import run_steps
from rehearsal_pipeline.execution.steps import Step as Running
from rehearsal_pipeline.execution.steps import steps_of
from rehearsal_pipeline.execution.way_back import schema_difference
from rehearsal_pipeline.findings.contents import Contents, read_contents
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.impact.delta.restrictions import is_numbered
from rehearsal_pipeline.model.message import first_few, message
from rehearsal_pipeline.model.safe_form import Step
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.progress import facts_in
from rehearsal_pipeline.rewrites.running import run_whole
from rehearsal_pipeline.rewrites.writers.locks import contend
from rehearsal_pipeline.rewrites.writers.units import as_confined
from rehearsal_pipeline.rewrites.writers.writes import faults_of_writes
from rehearsal_pipeline.rows.populate import populate
from rehearsal_pipeline.rows.row_maker import RowMaker
from rehearsal_pipeline.rows.values import literals_by_name
from rehearsal_pipeline.sandbox.introspect import read_schema
from rehearsal_pipeline.sandbox.pg_dump import dump_statements
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import Session

Rows = dict[str, list[dict[str, str | None]]]  # by each table's name


def require_same_schema(run: MigrationRun, rewritten: Session) -> None:
    if difference := schema_difference(run.migrated_dump, dump_statements(run.sandbox, rewritten)):
        lines = (*difference.missing_lines, *difference.added_lines)
        names = first_few(line.statement for line in lines)
        raise NoSafeForm(message("rewrite_ends_elsewhere", definitions=names))


def fill(branch: Sandbox, run: MigrationRun) -> None:
    """Give rows to the tables that the migration locks, and to those that they refer to."""
    schema = run.before
    oids = sorted({oid for seen in run.execution.observations for oid in seen.locks})
    for oid in oids:
        related = [
            *schema.children.get(oid, ()),
            *(k.parent for k in schema.relations[oid].foreign_keys),
        ]
        oids += sorted(set(related).difference(oids) & schema.relations.keys())
    texts = [step.sql for step in run.applied if step.sql]
    with branch.original() as session:
        maker = RowMaker(session, schema, literals_by_name(texts))
        populate(maker, [schema.relations[oid] for oid in oids], ())


def require_same_rows(branch: Sandbox, run: MigrationRun, sql: str) -> bool:
    """False if the script as written refuses the branch's rows, so that nothing was compared."""
    first = _rows_after(branch, run.applied)
    if first is None:
        return False
    rewritten = _rows_after(branch, steps_of(Script(sql)))
    if rewritten is None:
        raise NoSafeForm(message("rewrite_fails_on_rows"))
    if any(_unlike(first, rewritten, first)):
        # A column in which two runs of one script differ has the time or a random value in it.
        second = _rows_after(branch, run.applied) or first
        if tables := list(_unlike(first, rewritten, second)):
            raise NoSafeForm(message("rewrite_leaves_other_rows", tables=first_few(tables)))
    return True


def _rows_after(branch: Sandbox, steps: Sequence[Running]) -> Rows | None:
    with branch.brief_copy() as session:
        with branch.beside(session) as own:
            if run_steps(own, steps):
                return None
        tables = [table for table in read_schema(session).relations.values() if table.kind == "r"]
        contents: Contents = read_contents(session, tables)
    return {t.qualified: _without_numbers(t, contents[t.oid]) for t in tables if t.oid in contents}


def _without_numbers(
    table: Relation, rows: list[dict[str, str | None]]
) -> list[dict[str, str | None]]:
    """Which row gets which number of a sequence is promised by neither script."""
    numbered = {column.name for column in table.attributes if is_numbered(column)}
    return [{name: v and "" if name in numbered else v for name, v in row.items()} for row in rows]


def _unlike(first: Rows, rewritten: Rows, second: Rows) -> Iterator[str]:
    for table, rows in first.items():
        again = second.get(table, [])
        names = [n for n in (rows[0] if rows else ()) if _values(rows, [n]) == _values(again, [n])]
        if _values(rows, names) != _values(rewritten.get(table, []), names):
            yield table


def _values(rows: list[dict[str, str | None]], exact: list[str]) -> Counter[tuple[object, ...]]:
    """Of the other columns, only whether they are NULL."""
    return Counter(
        tuple(row[n] if n in exact else row[n] is None for n in sorted(row)) for row in rows
    )


def require_safe_under_writers(branch: Sandbox, run: MigrationRun, sql: str) -> None:
    units = as_confined(sql)
    hints = literals_by_name([step.sql for step in run.applied if step.sql])
    with branch.brief_copy() as after:
        found = contend(branch, after, units)
        if found.failure:
            raise NoSafeForm(message("rewrite_fails_on_rows"))
        faults = found.faults or faults_of_writes(
            branch, after, units, found, lambda session: RowMaker(session, run.before, hints)
        )
    if faults:
        raise NoSafeForm(message("rewrite_fails_under_writers", faults=tuple(faults)))


def cannot_resume_after(branch: Sandbox, steps: Sequence[Step], sql: str) -> list[int]:
    """The numbers of the steps after which the script must not be run again from its top."""
    script, reached = steps_of(Script(sql)), branch.new_database()
    settings, ends = [], []
    for step in steps:
        if step.kind == "setting":
            settings.append(step)
            continue
        with branch.server.connect(reached) as session:
            for each in (*settings, step):
                run_whole(session, each)
        with branch.brief_copy(reached) as session:
            with branch.beside(session) as own:
                failed = run_steps(own, script)
            ends.append((failed, facts_in(session)))
    with branch.server.connect(reached) as session:
        final = facts_in(session)
    # A finished script that stops at once, and changes nothing, has nothing to resume.
    return [
        number
        for number, (failed, facts) in enumerate(ends, 1)
        if facts != final or (failed and number < len(ends))
    ]
