"""Where dbt builds: a copy of the sandbox's database, or a DuckDB file filled from one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal

from rehearsal_pipeline.dbt.column_types import in_duckdb
from rehearsal_pipeline.dbt.graph import Node
from rehearsal_pipeline.dbt.runner import Dbt
from rehearsal_pipeline.dbt.worker import DUCKDB_NAME
from rehearsal_pipeline.impact.experiment import ScriptFailed, run_script
from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import MAX_ROWS, OPERATOR, Row, Session
from rehearsal_pipeline.sql.names import quote

_COLUMNS = """SELECT attname, pg_catalog.format_type(atttypid, atttypmod)
    FROM pg_catalog.pg_attribute WHERE attrelid = pg_catalog.to_regclass($1)
    AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_DEPENDS_ON = """SELECT refobjid, refobjsubid FROM pg_catalog.pg_depend
    JOIN pg_catalog.pg_rewrite r ON classid = r.tableoid AND objid = r.oid
    WHERE ev_class = pg_catalog.to_regclass($1) AND refobjsubid > 0"""
_NOT_ABOUT_THE_MODEL = (
    "statement timeout",
    "out of memory",
    "no space left",
    "temp_file_limit",
    "server closed the connection",
    "connection to server",
)


@dataclass
class NodeBuild:
    """One node in one build. A test's only row is its number of failures."""

    status: Literal["built", "failed", "skipped"]
    sql: str = ""
    message: str = ""  # it may quote a value, so it is never stored as it is
    columns: list[tuple[str, str]] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    is_partial: bool = False
    depends_on: set[tuple[int, int]] = field(default_factory=set)  # the columns that a view uses


@dataclass
class Build:
    """One run of `dbt build`."""

    database: str  # as the compiled SQL names it
    home: str  # what a later build may start from
    nodes: dict[str, NodeBuild]
    views: list[Node]


class Warehouse:
    """Builds in PostgreSQL, on a copy of the sandbox's database."""

    def __init__(self, sandbox: Sandbox, dbt: Dbt) -> None:
        self.sandbox, self.dbt = sandbox, dbt

    def build(
        self,
        scripts: Sequence[str],
        nodes: list[Node],
        places: Mapping[str, list[str]],
        inputs: Iterable[Sequence[str]],
        onto: Build | None,
    ) -> Build:
        """Run the scripts, then dbt. `onto` is an earlier build, whose tables it finds in place."""
        with self._changed(scripts, onto) as session:
            target = {"socket": self.sandbox.server.socket, "user": OPERATOR}
            builds = self._run(target | {"database": session.database}, nodes, places)
            for node in _readable(nodes, builds):
                built = builds[node.id]
                name = quote(node.schema, node.identifier)
                reply = session.run(f"SELECT * FROM {name}")
                built.columns = [(str(n), str(t)) for n, t in session.execute(_COLUMNS, [name])]
                built.rows, built.is_partial = reply.rows, reply.truncated
                used = session.execute(_DEPENDS_ON, [name])
                built.depends_on = {(int(oid or 0), int(number or 0)) for oid, number in used}
                if reply.failure:
                    built.status, built.message = "failed", reply.failure.message
            views = [node for node in nodes if node.is_relation and not node.keeps_rows]
            return Build(session.database, session.database, builds, views)

    @contextmanager
    def _changed(self, scripts: Sequence[str], onto: Build | None) -> Iterator[Session]:
        with self.sandbox.copy(onto.home) if onto else self.sandbox.copy() as session:
            # dbt makes them anew, and they would stand in the way of the change.
            for node in onto.views if onto else ():
                for kind in ("VIEW", "MATERIALIZED VIEW"):
                    session.run(f"DROP {kind} {quote(node.schema, node.identifier)} CASCADE")
            for script in scripts:
                if failure := run_script(session, script):
                    raise ScriptFailed(failure)
            yield session

    def _run(
        self, target: dict[str, str], nodes: list[Node], places: Mapping[str, list[str]]
    ) -> dict[str, NodeBuild]:
        select = [node.id for node in nodes]
        answer = self.dbt.ask("build", len(nodes), target=target, select=select, places=places)
        results: dict[str, Any] = answer.get("results", {})
        builds = {}
        for node in nodes:
            result = results.get(node.id) or {
                "status": "failed",
                "message": answer.get("error", ""),
            }
            built = builds[node.id] = NodeBuild(
                result["status"], result.get("sql", ""), result["message"]
            )
            if built.status == "failed" and (cause := _environment_fault(built.message)):
                raise EnvironmentFailure(f"dbt could not build {node.name}: {cause}.")
            if node.is_test and built.status == "built":
                built.rows = [(str(result["failures"]),)]
        return builds


class DuckDb(Warehouse):
    """PostgreSQL still makes the change. DuckDB gets copies of what the project reads from it."""

    def __init__(self, sandbox: Sandbox, dbt: Dbt) -> None:
        super().__init__(sandbox, dbt)
        self._numbers = count(1)

    def build(
        self,
        scripts: Sequence[str],
        nodes: list[Node],
        places: Mapping[str, list[str]],
        inputs: Iterable[Sequence[str]],
        onto: Build | None,
    ) -> Build:
        database = f"build_{next(self._numbers)}"
        with self._changed(scripts, None) as session:
            tables = [_copy_of(session, *name) for name in sorted(set(map(tuple, inputs)))]
        self.dbt.ask("load", database=database, template=onto.home if onto else None, tables=tables)
        builds = self._run({"database": database}, nodes, places)
        relations = {n.id: quote(n.schema, n.identifier) for n in _readable(nodes, builds)}
        read = self.dbt.ask(
            "read", len(nodes), database=database, relations=relations, limit=MAX_ROWS
        )
        for name, content in read.items():
            built = builds[name]
            if "message" in content:
                built.status, built.message = "failed", content["message"]
                continue
            built.columns = [(name, kind) for name, kind in content["columns"]]
            built.rows = list(map(tuple, content["rows"]))
            built.is_partial = len(built.rows) == MAX_ROWS
        return Build(DUCKDB_NAME, database, builds, [])


def _copy_of(session: Session, schema: str, name: str) -> dict[str, Any]:
    reply = session.run(f"SELECT * FROM {quote(schema, name)}")
    columns = [] if reply.failure else session.execute(_COLUMNS, [quote(schema, name)])
    return {
        "schema": quote(schema),
        "name": quote(schema, name),
        "columns": [(quote(str(label)), in_duckdb(str(kind))) for label, kind in columns],
        "values": [[row[index] for row in reply.rows] for index in range(len(columns))],
    }


def _readable(nodes: list[Node], builds: dict[str, NodeBuild]) -> list[Node]:
    return [node for node in nodes if node.is_relation and builds[node.id].status == "built"]


def _environment_fault(message: str) -> str | None:
    return next((cause for cause in _NOT_ABOUT_THE_MODEL if cause in message.lower()), None)
