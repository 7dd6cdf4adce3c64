"""Run a migration on rows that the old schema allows and that it may not expect."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from rehearsal_pipeline.execution.run import FailedStep, run_steps
from rehearsal_pipeline.execution.steps import Step
from rehearsal_pipeline.findings.contents import Contents, read_contents, tables_that_lost_values
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.findings.traced_writes import TracedWrite, WriteTracer
from rehearsal_pipeline.impact.delta.delta import Delta
from rehearsal_pipeline.impact.delta.restrictions import Restriction, is_numbered, refused_rows
from rehearsal_pipeline.rows.awkward import AwkwardRows
from rehearsal_pipeline.rows.populate import close_keys, populate
from rehearsal_pipeline.rows.row_maker import RowMaker
from rehearsal_pipeline.rows.values import literals_by_name
from rehearsal_pipeline.sandbox.loader import SKIP_TRIGGERS
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.schema import Attribute, Relation
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.blocks import unfolded
from rehearsal_pipeline.sql.files.migration_file import Part
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.sqlstates import UNIQUE_VIOLATION
from rehearsal_pipeline.sql.tokens import opening, words

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 8  # each finds one more statement that fails
MAX_VARIED = 8  # columns of one table
_MAX_PARTITIONS = 3  # of one table, that get awkward rows
_READING = frozenset(
    {"select", "update", "delete", "merge", "truncate", "call", "execute", "refresh"}
)
_MAY_COLLIDE = frozenset(
    {"insert", "update", "merge", "copy", "call", "execute", "unique", "primary", "type"}
)


@dataclass(frozen=True)
class Refusal:
    failed: FailedStep
    restriction: Restriction | None  # that the rows did not satisfy


@dataclass
class AwkwardRun:
    refusals: list[Refusal] = field(default_factory=list)
    examples: dict[Restriction, dict[str, str | None]] = field(default_factory=dict)
    writes: list[TracedWrite] = field(default_factory=list)
    lost_values: set[int] = field(default_factory=set)  # the tables, as observed
    delta: Delta | None = None  # if the migration came to its end on some rows
    down_failure: FailedStep | None = None


def run_on_awkward_rows(run: MigrationRun, down: list[Step]) -> AwkwardRun:
    """Rows that it refuses are taken out, and it runs again, so that later faults show too."""
    found, steps = AwkwardRun(), run.applied
    tables = _tables_that_matter(run, has_down=bool(down))
    if not tables:
        return found
    log.info("Running the migration on awkward rows")
    with run.sandbox.branch() as branch:
        _fill(branch, run, tables, found)
        for _ in range(MAX_ATTEMPTS):
            with branch.brief_copy() as session:
                failed = _attempt(session, run, steps, tables, found)
                if failed is None:
                    with branch.beside(session) as other:
                        found.down_failure = run_steps(other, down)
                    break
            refusal = Refusal(failed, restriction_behind(failed, run))
            if refusal not in found.refusals and not meets_its_own_row(failed, run):
                found.refusals.append(refusal)
            if not remove_refused_rows(branch, run, failed):
                break
    return found


def meets_its_own_row(failed: FailedStep, run: MigrationRun) -> bool:
    """A seed row fails where it is there already, which says nothing about the migration.

    An id that a sequence gives out is another matter: any row may have it.
    """
    failure = failed.failure
    if failure.sqlstate != UNIQUE_VIOLATION or not _only_inserts_seeds(failed.step):
        return False
    tables = (table for table in run.before.relations.values() if table.qualified == failure.table)
    keys = ((t, key) for t in tables for key in t.constraints if key.name == failure.constraint)
    return not any(is_numbered(a) for table, key in keys for a in table.numbered(key.columns))


def _is_seed(part: Part) -> bool:
    return opening(part.sql)[0] in ("insert", "copy") and "select" not in words(part.sql)


def _without_seeds(step: Step) -> list[str]:
    parts = unfolded(step.part) if step.sql else []
    if step.sql and not any(map(_is_seed, parts)):
        return [step.sql]
    return [part.sql for part in parts if not _is_seed(part)]


def _only_inserts_seeds(step: Step) -> bool:
    """A block may also alter tables, but it writes no other row and builds no key."""
    parts = unfolded(step.part)
    others = (words(part.sql) for part in parts if not _is_seed(part))
    return any(map(_is_seed, parts)) and all(named.isdisjoint(_MAY_COLLIDE) for named in others)


def _attempt(
    session: Session,
    run: MigrationRun,
    steps: list[Step],
    tables: list[Relation],
    found: AwkwardRun,
) -> FailedStep | None:
    watched = [table for table in tables if table.kind == "r"]
    before: Contents = read_contents(session, watched)
    with run.sandbox.beside(session) as own:
        tracer = WriteTracer(own, run.before, run.execution.copies)
        failed = run_steps(own, steps, tracer.run)
    found.writes += [write for write in tracer.writes if write not in found.writes]
    if failed is None:
        found.delta = run.delta_in(session)
        found.lost_values = tables_that_lost_values(session, found.delta, before)
    return failed


def _tables_that_matter(run: MigrationRun, *, has_down: bool) -> list[Relation]:
    """With the tables that their rows refer to. Empty if no row can make a difference."""
    schema, oids = run.before, set(run.written)
    oids.update(restriction.table.oid for restriction in run.change.restrictions)
    oids.update(each.target.table.oid for each in run.columns.passes if each.target.conversion)
    oids.update(oid for seen in run.execution.observations for oid in seen.scans)
    for step in (step for step in run.applied if step.sql):
        named = words(step.sql or "")
        if step.verb in ("do", "call") or (named & _READING and not _only_defines(step)):
            oids.update(r.oid for r in schema.relations.values() if r.name in named)
    oids.update(
        oid for s in run.execution.observations if s.step.verb == "truncate" for oid in s.locks
    )
    if has_down:
        oids.update(
            entry.oid for entry in run.delta.entries if entry.change in ("dropped", "altered")
        )
    pending = sorted(oids & schema.relations.keys())
    for oid in pending:
        relation = schema.relations[oid]
        related = [*schema.children.get(oid, ()), *relation.uses_relations]
        related += [key.parent for key in relation.foreign_keys]
        if oid in run.written:  # a cascade may reach them
            related += [child.oid for child in schema.referring_to[oid]]
        pending += sorted(set(related).difference(pending) & schema.relations.keys())
    return [schema.relations[oid] for oid in pending if schema.relations[oid].kind != "S"]


def _only_defines(step: Step) -> bool:
    """A view, a function or a key, whose words run nothing now."""
    named = words(step.part.sql)
    fills = "select" in named and step.verb == "create" and named & {"table", "materialized"}
    return step.verb in ("create", "alter", "grant", "revoke", "comment") and not fills


def _fill(branch: Sandbox, run: MigrationRun, tables: list[Relation], found: AwkwardRun) -> None:
    texts = [text for step in run.applied for text in _without_seeds(step)]
    with branch.original() as session:
        own = {t.oid for t in tables if not session.attempt(f"SELECT FROM {t.quoted} LIMIT 1").rows}
        maker = RowMaker(session, run.before, literals_by_name(texts))
        populate(maker, tables, ())
        session.begin()
        session.execute(SKIP_TRIGGERS.format("true"))
        rows = AwkwardRows(maker, texts)
        varied = _columns_to_vary(run, tables)
        for table, columns in varied.items():
            for leaf in run.leaves(table)[:_MAX_PARTITIONS]:
                rows.vary(leaf, _same_columns(leaf, columns)[:MAX_VARIED])
        for table, columns in varied.items():  # a backfill may take its values from a parent
            for leaf in run.leaves(table)[:_MAX_PARTITIONS]:
                for key in (key for key in leaf.foreign_keys if key.parent in varied):
                    rows.add_children(leaf, key, _same_columns(leaf, columns))
        for each in (each for each in run.columns.passes if each.edge_values):
            assert each.edge_values
            for leaf in run.leaves(each.target.table.oid)[:_MAX_PARTITIONS]:
                rows.vary(
                    leaf, _same_columns(leaf, [each.target.column]), each.edge_values.misfits()
                )
        close_keys(session, run.before, [table for table in tables if table.kind == "r"])
        for restriction in (r for r in restrictions_on_rows(run) if r.is_valid):
            _aim_at(restriction, rows, run)
            if restriction.table.oid in own and not restriction.key:
                found.examples |= _example(session, restriction, run)
        session.commit()


def restrictions_on_rows(run: MigrationRun) -> list[Restriction]:
    return [restriction for restriction in run.change.restrictions if restriction.table.is_table]


def _columns_to_vary(run: MigrationRun, tables: list[Relation]) -> dict[int, list[Attribute]]:
    """Those that a statement which reads their table names."""
    varied: dict[int, list[Attribute]] = defaultdict(list)
    reading = {
        seen.step for seen in run.execution.observations if seen.scans or seen.step.verb in _READING
    }
    for step in (step for step in run.applied if step in reading or step.verb == "do"):
        named = words(step.part.sql)
        for table in (table for table in tables if table.is_table and table.name in named):
            columns = (a for a in table.attributes if a.name in named and not a.generated)
            varied[table.oid] += [column for column in columns if column not in varied[table.oid]]
    return varied


def _same_columns(leaf: Relation, columns: Iterable[Attribute]) -> list[Attribute]:
    return [own for column in columns if (own := leaf.attribute(column.name)) and not own.generated]


def old_columns(restriction: Restriction, run: MigrationRun) -> list[Attribute]:
    columns = (run.delta.column_before(restriction.after, column) for column in restriction.columns)
    return [column for column in columns if column]


def _aim_at(restriction: Restriction, rows: AwkwardRows, run: MigrationRun) -> None:
    for leaf in run.leaves(restriction.table.oid)[:_MAX_PARTITIONS]:
        columns = _same_columns(leaf, old_columns(restriction, run))
        if restriction.kind in ("check", "not_null"):
            rows.aim(leaf, columns, refused_rows(restriction, run.delta))
        elif restriction.key:
            keyed = {number for key in leaf.foreign_keys for number in key.columns}
            if keyed.isdisjoint(column.number for column in columns):
                rows.vary(leaf, columns)
        else:
            rows.add_twins(leaf, columns)


def _example(
    session: Session, restriction: Restriction, run: MigrationRun
) -> dict[Restriction, dict[str, str | None]]:
    """Of a row that we made. A column that refers to another table may have a user's value."""
    table, columns = restriction.table, old_columns(restriction, run)
    keyed = {number for key in table.foreign_keys for number in key.columns}
    if not columns or (run.sandbox.rows and any(column.number in keyed for column in columns)):
        return {}
    listed = ", ".join(f"r.{quote(column.name)}" for column in columns)
    query = f"SELECT {listed} FROM {table.quoted} r WHERE {refused_rows(restriction, run.delta)}"
    rows = session.attempt(f"{query} ORDER BY length(ROW({listed})::text), 1 LIMIT 1").rows
    if not rows:
        return {}
    return {restriction: {c.name: v for c, v in zip(columns, rows[0], strict=True)}}


def restriction_behind(failed: FailedStep, run: MigrationRun) -> Restriction | None:
    failure = failed.failure
    for restriction in restrictions_on_rows(run):
        family = (
            run.delta.after.relations[o] for o in run.delta.after.descendants(restriction.after.oid)
        )
        names = {table.qualified for table in (*family, *run.leaves(restriction.table.oid))}
        is_named = restriction.name == (failure.constraint or failure.column)
        if is_named and failure.table in names:
            return restriction
    # A check that only prepares a NOT NULL is gone at the end.
    adding = (words(part.sql) for part in run.change.parts)
    checks = [named for named in adding if {failure.constraint, "check", "null"} <= named]
    required = (r for r in restrictions_on_rows(run) if r.kind == "not_null")
    return next((r for r in required if any({r.name, r.after.name} <= c for c in checks)), None)


def remove_refused_rows(branch: Sandbox, run: MigrationRun, failed: FailedStep) -> bool:
    """From the branch's original, and as few as can be told. False if none could be removed."""
    restriction, named = restriction_behind(failed, run), words(failed.step.part.sql)
    narrow = []
    if restriction:
        narrow.append((restriction.table, refused_rows(restriction, run.delta)))
    for each in (
        each for each in run.columns.passes if each.edge_values and each.target.old in named
    ):
        assert each.edge_values
        misfits = ", ".join(map(literal, each.edge_values.misfits())) or "NULL"
        narrow.append((each.target.table, f"r.{quote(each.target.old)}::text IN ({misfits})"))
    tables = [table for table in run.before.relations.values() if table.is_table]
    culprits = [t for t in tables if t.name in named or t.qualified == failed.failure.table]
    # `populate` makes the first rows of a table, and the awkward ones come after those.
    awkward = [(t, "r.ctid > '(0,8)'") for t in culprits]
    with branch.original() as session:
        session.begin()
        session.execute(SKIP_TRIGGERS.format("true"))
        for choices in (
            narrow,
            awkward,
            [(t, "true") for t in culprits],
            [(t, "true") for t in tables],
        ):
            deletes = (
                f"DELETE FROM {table.quoted} r WHERE {condition}" for table, condition in choices
            )
            if {session.attempt(sql).tag for sql in deletes} - {"DELETE 0", ""}:
                close_keys(session, run.before, [table for table in tables if table.kind == "r"])
                session.commit()
                return True
        session.commit()
    return False
