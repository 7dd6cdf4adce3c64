"""Run dbt on a copy of a project, one order after another.

This runs as a script, with none of the user's environment, and reads orders as JSON lines. When its
standard input closes, which the kernel does however the owner ends, it removes its folder and ends.
"""

import json
import os
import queue
import re
import shutil
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import yaml

SCHEMA = "rehearsal_dbt"
DUCKDB_NAME = "warehouse"
_SELECTED = "rehearsal_selected"
_TESTS = ("test", "unit_test")
_QUIET = ["--log-level=none", "--log-level-file=none", "--no-send-anonymous-usage-stats"]
_QUIET += ["--no-write-json", "--no-version-check", "--no-print", "--no-fail-fast"]
_OVERRULED = ("warn_error", "warn_error_options", "upload_to_artifacts_ingest_api", "log_path")
_CLOSED = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "memory_limit": "2GB",
    "threads": 1,
}
Json = dict[str, Any]


class Worker:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.project = folder / "project"
        self.written: dict[str, str] = {}
        self.manifest = b""

    def parse(self, files: dict[str, str], adapter: str) -> Json:
        from dbt.parser.manifest import extended_mashumaro_encoder

        config = yaml.safe_load(files["dbt_project.yml"])
        if isinstance(config, dict) and isinstance(flags := config.get("flags"), dict):
            config["flags"] = {key: value for key, value in flags.items() if key not in _OVERRULED}
            files["dbt_project.yml"] = yaml.safe_dump(config, sort_keys=False)
        for name in self.written.keys() - files.keys():
            (self.project / name).unlink()
        for name, text in files.items() - self.written.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_bytes(text.encode())
        self.written = files
        self.adapter = adapter
        done = self._invoke(["parse"], self._output({"socket": "/nowhere", "database": "parsed"}))
        if not done.success:
            return {"error": str(done.exception).replace(f"{self.project}/", "")}
        manifest = done.result
        self.manifest = manifest.to_msgpack(extended_mashumaro_encoder)
        kinds = (manifest.nodes, manifest.sources, manifest.exposures, manifest.unit_tests)
        nodes = [_described(node, manifest) for kind in kinds for node in kind.values()]
        return {"nodes": nodes + _switched_off(manifest, nodes, files)}

    def build(self, target: Json, select: list[str], places: dict[str, list[str]]) -> Json:
        """`dbt build`. A test or hook that fails does not get to hide what comes after it."""
        results: Json = {}
        waiting = set(select)
        while waiting:
            manifest = self._prepared(target, waiting, places, set(results))
            order = ["build", f"--select=tag:{_SELECTED}", "--indirect-selection=empty"]
            done = self._invoke(order, self._output(target), manifest)
            if done.exception:
                return {"error": str(done.exception)}
            latest = {result.node.unique_id: _outcome(result) for result in done.result.results}
            results |= latest
            failed = {name for name, result in latest.items() if result["status"] == "failed"}
            hindered = any(name.startswith((*_TESTS, "operation")) for name in failed)
            skipped = {name for name, result in latest.items() if result["status"] == "skipped"}
            waiting = skipped & waiting if hindered and skipped < set(latest) else set()
            broken = {name for name in failed if not name.startswith((*_TESTS, "operation"))}
            while broken and waiting:
                broken = {n for n in waiting if broken & {*manifest.parent_map.get(n, ())}}
                waiting -= broken
        return {"results": results}

    def load(self, database: str, template: str | None, tables: list[Json]) -> Json:
        """Make a DuckDB file with copies of these relations."""
        self._file(database).parent.mkdir()
        if template:
            shutil.copy(self._file(template), self._file(database))
        with self._duckdb(database) as connection:
            for table in tables:
                connection.execute(f"CREATE SCHEMA IF NOT EXISTS {table['schema']}")
                connection.execute(f"DROP TABLE IF EXISTS {table['name']}")
                if table["columns"]:
                    cells = (
                        f"TRY_CAST(unnest(?::VARCHAR[]) AS {kind}) AS {name}"
                        for name, kind in table["columns"]
                    )
                    create = f"CREATE TABLE {table['name']} AS SELECT {', '.join(cells)}"
                    connection.execute(create, table["values"])
        return {}

    def read(self, database: str, relations: dict[str, str], limit: int) -> Json:
        import duckdb

        contents: Json = {}
        with self._duckdb(database) as connection:
            for name, relation in relations.items():
                try:
                    columns = [row[:2] for row in connection.sql(f"DESCRIBE {relation}").fetchall()]
                    query = f"SELECT COLUMNS(*)::VARCHAR FROM {relation} LIMIT {limit}"
                    contents[name] = {"columns": columns, "rows": connection.sql(query).fetchall()}
                except duckdb.Error as error:
                    contents[name] = {"message": str(error)}
        return contents

    def _file(self, database: str) -> Path:
        return self.folder / database / f"{DUCKDB_NAME}.duckdb"

    def _duckdb(self, database: str) -> Any:
        import duckdb

        return duckdb.connect(self._file(database), config=_CLOSED)  # type: ignore[arg-type]

    def _output(self, target: Json) -> Json:
        shared = {"type": self.adapter, "schema": SCHEMA, "threads": 1}
        if self.adapter == "duckdb":
            path = str(self._file(target["database"]))
            return shared | {"path": path, "config_options": _CLOSED, "keep_open": False}
        where = {"host": target["socket"], "port": 5432, "dbname": target["database"]}
        return shared | where | {"user": target.get("user", "nobody"), "password": "", "retries": 0}

    def _invoke(self, order: list[str], output: Json, manifest: Any = None) -> Any:
        from dbt.cli.main import dbtRunner

        profile = {"rehearsal": {"target": "rehearsal", "outputs": {"rehearsal": output}}}
        (self.folder / "profiles.yml").write_text(json.dumps(profile))
        paths = {"project-dir": self.project, "profiles-dir": self.folder}
        paths |= {"target-path": self.folder / "target", "log-path": self.folder / "logs"}
        flags = [f"--{name}={path}" for name, path in paths.items()]
        flags += ["--profile=rehearsal", "--target=rehearsal", *_QUIET]
        try:
            return dbtRunner(manifest).invoke([*order, *flags])
        finally:
            if self.adapter == "duckdb":
                from dbt.adapters.duckdb.connections import DuckDBConnectionManager

                DuckDBConnectionManager.close_all_connections()  # type: ignore[no-untyped-call]

    def _prepared(
        self, target: Json, selected: set[str], places: dict[str, list[str]], done: set[str]
    ) -> Any:
        """The manifest, with every relation in the sandbox and every model's rows readable."""
        from dbt.contracts.graph.manifest import Manifest
        from dbt.parser.manifest import extended_mashumuro_decoder

        manifest: Any = Manifest.from_msgpack(self.manifest, decoder=extended_mashumuro_decoder)
        database = DUCKDB_NAME if self.adapter == "duckdb" else target["database"]
        for name, node in list(manifest.nodes.items()):
            if node.resource_type == "operation" and (name in done or "on-run-end" in node.tags):
                del manifest.nodes[name]
        for name, node in (*manifest.nodes.items(), *manifest.sources.items()):
            node.database = database
            label = "identifier" if node.resource_type == "source" else "alias"
            if name in places:
                node.schema = places[name][0]
                setattr(node, label, places[name][1])
            if node.resource_type == "test":
                # Generated rows need not pass a test. Its count of failures is compared instead.
                node.config.severity, node.config.store_failures = "warn", False
            elif node.resource_type != "source":
                node.config.grants = {}
                node.config["fast"] = False  # DuckDB would read a seed's file by itself
                if node.config.materialized == "ephemeral":
                    node.config.materialized = "view"
            if name in selected:
                node.tags = [*node.tags, _SELECTED]
            if node.resource_type not in ("test", "operation"):
                node.relation_name = _quoted(database, node.schema, getattr(node, label))
        for name, test in manifest.unit_tests.items():
            test.config.tags = [_SELECTED] * (name in selected)
        manifest.build_flat_graph()
        manifest.build_parent_and_child_maps()
        return manifest


def _quoted(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def _outcome(result: Any) -> Json:
    status = {"error": "failed", "fail": "failed", "skipped": "skipped"}.get(result.status, "built")
    return {
        "status": status,
        "message": result.message or "",
        "failures": result.failures or 0,
        "sql": getattr(result.node, "compiled_code", None) or "",
    }


def _switched_off(manifest: Any, enabled: list[Json], files: dict[str, str]) -> list[Json]:
    """The nodes that a condition disables. dbt does not work out their parents."""
    conditional = []
    taken = {node["id"] for node in enabled}
    for node in (node for same in manifest.disabled.values() for node in same):
        if node.resource_type not in ("model", "snapshot", "test", "source"):
            continue
        described = _described(node, manifest) | {"is_disabled": True}
        if _is_conditional(node, described, files):
            while described["id"] in taken:
                described["id"] += ".disabled"
            taken.add(described["id"])
            conditional.append((node, described))
    named: dict[tuple[str, str], set[str]] = {}
    for other in (*enabled, *(described for _, described in conditional)):
        if other["type"] in ("source", "model", "seed", "snapshot"):
            named.setdefault((other["source_name"], other["name"]), set()).add(other["id"])
    for node, described in conditional:
        wanted = [("", ref.name) for ref in getattr(node, "refs", ()) if ref.name != node.name]
        wanted += [(source, table) for source, table in getattr(node, "sources", ())]
        described["parents"] = sorted({name for key in wanted for name in named.get(key, ())})
    return [described for _, described in conditional]


def _is_conditional(node: Any, described: Json, files: dict[str, str]) -> bool:
    code = "\n".join([described["code"], *described["macros"].values()])
    if setting := re.search(r"\benabled['\"]?\s*[=:]\s*([fF]alse\s*[,)}])?", code):
        return not setting[1] or bool(re.search(r"\{%[-+]?\s*if\b", code[: setting.start()]))
    paths = (described["path"], (getattr(node, "patch_path", "") or "").partition("://")[2])
    return "{" in str(node.unrendered_config.get("enabled")) or any(
        re.search(r"\benabled:[\s>|'\"-]*\{[{%]", files.get(path, "")) for path in paths
    )


def _described(node: Any, manifest: Any) -> Json:
    def get(path: str, owner: Any = node) -> Any:
        for name in path.split("."):
            owner = getattr(owner, name, None)
        return owner

    macros: dict[str, str] = {}
    waiting = list(get("depends_on.macros") or ())
    while waiting:
        macro = manifest.macros.get(waiting.pop())
        ours = macro and macro.package_name in ("dbt", "dbt_postgres", "dbt_duckdb")
        if macro and not ours and macro.unique_id not in macros:
            macros[macro.unique_id] = macro.macro_sql
            waiting += macro.depends_on.macros
    hooks = [*(get("config.pre_hook") or ()), *(get("config.post_hook") or ())]
    owner = get("owner.email") or get("owner.name") or (get("config.meta") or {}).get("owner")
    generic = get("test_metadata")
    arguments = generic and json.dumps(generic.kwargs, sort_keys=True, default=str)
    return {
        "id": node.unique_id,
        "type": str(node.resource_type),
        "name": node.name,
        "version": str(get("version") or ""),
        "package": "" if node.package_name == manifest.metadata.project_name else node.package_name,
        "path": Path(node.original_file_path).as_posix(),
        "code": f"{generic.name} {arguments}" if generic else get("raw_code") or "",
        "is_python": get("language") == "python",
        "is_disabled": False,
        "parents": sorted(get("depends_on.nodes") or ()),
        "macros": dict(sorted(macros.items())),
        "hooks": [hook.sql for hook in hooks],
        "written_database": get("unrendered_database") or "",
        "schema": get("schema") or "",
        "written_schema": get("unrendered_schema") or "",
        "identifier": get("alias") or get("identifier") or "",
        "materialized": get("config.materialized") or "",
        "owners": [str(name) for name in (owner if isinstance(owner, list) else [owner]) if name],
        "source_name": get("source_name") or "",
        "loaded_at": get("loaded_at_field") or "",
        "loaded_at_query": get("loaded_at_query") or "",
        "freshness_filter": get("freshness.filter") or "",
    }


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever dbt prints must not pass for an answer
    folder = Path(tempfile.mkdtemp(prefix="rehearsal-dbt-")).resolve()
    orders: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            orders.put(line)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    os.environ["HOME"] = str(folder)
    os.chdir(folder)
    worker = Worker(folder)
    try:
        while True:
            order = json.loads(orders.get())
            os.environ.update(order.pop("env"))
            print(json.dumps(getattr(worker, order.pop("do"))(**order)), file=answers, flush=True)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
