"""Stage `rehearsal`: run the packet's exact bytes, and see that nothing behaves differently."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from rehearsal_pipeline.impact import access, replay
from rehearsal_pipeline.impact.bench import Bench, Experiment, run_script
from rehearsal_pipeline.impact.observation import Observer, Probe, compare
from rehearsal_pipeline.impact.reach import lists_objects
from rehearsal_pipeline.impact.resolution import Context
from rehearsal_pipeline.model.evidence import Evidence, Role
from rehearsal_pipeline.model.impact import Impact
from rehearsal_pipeline.model.packet import Packet
from rehearsal_pipeline.model.proof import count
from rehearsal_pipeline.model.results import Check
from rehearsal_pipeline.sandbox.session import Row, Session
from rehearsal_pipeline.sql.names import quote

log = logging.getLogger(__name__)


@dataclass
class Rehearsed:
    """The database as the rehearsal left it, which is where the rollback starts."""

    bench: Bench
    session: Session
    original_schema: list[str]
    checks: list[Check]
    applied: bool
    wrote: bool = False


def judged(name: str, faults: Iterable[str], passed: str, failed: str) -> Check:
    found = list(faults)
    if not found:
        return Check(name=name, outcome="passed", text=passed)
    more = f"; and {len(found) - 5} more" if len(found) > 5 else ""
    return Check(name=name, outcome="failed", text=f"{failed}: {'; '.join(found[:5])}{more}.")


def table_contents(bench: Bench, session: Session) -> dict[str, list[Row]]:
    """A count and a checksum of every table's rows, over the columns that it started with."""
    contents = {}
    for table in (relation for relation in bench.schema.relations.values() if relation.kind == "r"):
        row = f"ROW({', '.join(quote(attribute.name) for attribute in table.attributes)})::text"
        checksum = f"sum(pg_catalog.hashtextextended({row}, 0)::numeric)"
        query = f"SELECT count(*), {checksum} FROM ONLY {table.quoted}"
        contents[table.qualified] = session.run(query).rows
    return contents


@contextmanager
def rehearse(
    bench: Bench, evidence: Evidence, impact: Impact, packet: Packet, artifacts: Mapping[str, str]
) -> Iterator[Rehearsed]:
    log.info("Rehearsing the migration")
    bench.stock(evidence.consumers)
    with bench.changed() as after, bench.experiment(after) as experiment:
        session = after.session
        # The worst case: whoever deploys has every default privilege that any role has.
        for role in evidence.table.default_grantees:
            session.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {quote(role)}")
        schema = bench.sandbox.server.dump_schema(session.database)
        contents = table_contents(bench, session)
        failure = run_script(session, artifacts["migration.sql"])
        applies = judged(
            "migration_applies",
            [failure.condition] if failure else [],
            "migration.sql applies.",
            "migration.sql does not apply",
        )
        rehearsed = Rehearsed(bench, session, schema, [applies], applied=failure is None)
        if rehearsed.applied:
            moved = sum(finding.view_sql is not None for finding in impact.findings)
            scripts = (artifacts["migration.sql"], packet.plain_statement)
            rehearsed.checks += [
                _only_adds(rehearsed, contents),
                _validates(session, artifacts["validate.sql"]),
                _consumers_unchanged(bench, experiment, evidence),
                judged(
                    "patched_consumers_work",
                    replay.failing_patches(bench, experiment, evidence, impact, scripts),
                    f"{count(moved, 'patched consumer')} gave the original results through the "
                    "view, before and after the column was renamed."
                    if moved
                    else "No consumer is moved to the view.",
                    "Patched consumers do not work",
                ),
                _keeps_access(bench, session, evidence),
                _new_row(rehearsed, experiment, evidence),
            ]
        yield rehearsed


def _only_adds(rehearsed: Rehearsed, contents: dict[str, list[Row]]) -> Check:
    bench, session = rehearsed.bench, rehearsed.session
    now = bench.sandbox.server.dump_schema(session.database)
    lost = Counter(rehearsed.original_schema) - Counter(now)
    faults = [f"{count(lost.total(), 'line')} of the schema changed"] if lost else []
    after = table_contents(bench, session)
    faults += [f"the rows of {name} changed" for name in contents if contents[name] != after[name]]
    passed = "Every existing object and row is as it was."
    return judged("only_adds", faults, passed, "The migration does more than add")


def _validates(session: Session, script: str) -> Check:
    failure = run_script(session, script)
    faults = [] if failure is None else [failure.message if failure.raised else failure.condition]
    return judged("validation_passes", faults, "validate.sql passes.", "validate.sql fails")


def _consumers_unchanged(bench: Bench, experiment: Experiment, evidence: Evidence) -> Check:
    name, found = "consumers_unchanged", list(replay.disturbed(bench, experiment, evidence))
    if found and all(lists_objects(consumer.definition) for consumer, _ in found):
        # Any new object would show there, so a person decides whether it matters.
        listed = ", ".join(consumer.id for consumer, _ in found[:5])
        text = f"The new view shows up in what these read from the system catalogs: {listed}."
        return Check(name=name, outcome="unknown", text=text)
    return judged(
        name,
        (f"{consumer.id} {fault}" for consumer, fault in found),
        "Every query, view, function and trigger that could be run behaves as before.",
        "Consumers behave differently under the migration",
    )


def _keeps_access(bench: Bench, session: Session, evidence: Evidence) -> Check:
    bench.sandbox.add_role(Role(name=access.ANYONE))
    roles = [name for name, role in bench.sandbox.roles.items() if not role.superuser]
    exists = session.value("SELECT to_regclass($1)", [_view(evidence)])
    return judged(
        "access_not_widened",
        access.widened(session, evidence, roles) if exists else [],
        "The view shows no role a row or column that the table hides.",
        "The view widens access",
    )


def _view(evidence: Evidence) -> str:
    return quote(evidence.table.schema_name, evidence.view_name)


def _new_row(rehearsed: Rehearsed, experiment: Experiment, evidence: Evidence) -> Check:
    """Insert through the view under the new name, and keep the row for the rollback to face."""
    name, table = "write_seen_under_both_names", rehearsed.bench.target.table
    old, new, view = evidence.column, evidence.new_name, _view(evidence)
    row = experiment.probes.fresh_row(table)
    if row is None:
        text = f"No new row that {table.qualified} accepts could be made, so writing is unproven."
        return Check(name=name, outcome="unknown", text=text)
    context = Context(row.parents)
    direct, through = row.insert(), row.insert(view, {old: new})
    run = compare(
        experiment.before,
        experiment.after,
        Probe(direct, context=context),
        Probe(through, context=context),
    )
    faults = [f"compared with the same INSERT into the table, it {run.what}"] if run.differs else []
    if not faults:
        faults += _write_and_read(
            experiment.after, (*row.parents, through), table.quoted, view, old, new
        )
        rehearsed.wrote = not faults
    if faults == [_NO_ROW]:
        text = f"A trigger or rule diverts new rows of {table.qualified}, so writing is unproven."
        return Check(name=name, outcome="unknown", text=text)
    passed = "A row inserted through the view got the table's defaults, and shows under both names."
    return judged(name, faults, passed, "An INSERT through the view does not work")


_NO_ROW = "no row arrived"


def _write_and_read(
    observer: Observer, inserts: tuple[str, ...], table: str, view: str, old: str, new: str
) -> list[str]:
    session = observer.session

    def values(relation: str, column: str) -> list[Row]:
        checksum = f"sum(pg_catalog.hashtextextended({quote(column)}::text, 0)::numeric)"
        return session.run(f"SELECT count(*), {checksum} FROM {relation}").rows

    observer.rewind()
    was = values(table, old)
    if failure := run_script(session, ";\n".join(["BEGIN", *inserts, "COMMIT"])):
        return [failure.condition]
    now = values(table, old)
    if now == was:
        return [_NO_ROW]
    return [f"it does not show under {name}" for name in (old, new) if values(view, name) != now]
