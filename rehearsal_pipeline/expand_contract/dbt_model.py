"""A dbt model over the new shape, with its contract and regression tests."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import yaml

from rehearsal_pipeline.dbt.column_types import in_duckdb
from rehearsal_pipeline.dbt.templates import call, inert
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.sql.code.references import References, TableReference
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.names import NAME_BYTES, quote, spell
from rehearsal_pipeline.sql.tokens import Token

_MAX_VIEW_DEPTH = 20
_MAX_STEM = 46  # leaves room in a relation's name for `stg_` and dbt's `__dbt_backup`


def _identifier(text: str) -> str:
    return re.sub(r"\W+", "_", text, flags=re.ASCII).lower()


def _distinct(text: str) -> str:
    """An identifier that no other text gets."""
    plain = _identifier(text)
    if plain == text and len(plain) <= _MAX_STEM:
        return plain
    return f"{plain[: _MAX_STEM - 9]}_{short(digest_of(text.encode()), 8)}"


def _tag(function: str, *arguments: str) -> str:
    return f"{{{{ {call(function, *arguments)} }}}}"


@dataclass(frozen=True)
class Cast:
    """A conversion as the request spells it, which is how another warehouse gets it."""

    column: str
    type: str
    using: str | None = None


@dataclass
class DbtPackage:
    """The files of `dbt.patch`."""

    evidence: Evidence
    relation: str  # that has the new shape
    cast: Cast | None = None

    def __post_init__(self) -> None:
        evidence, table = self.evidence, self.evidence.table
        own = f"{table.name}_{evidence.new_name}" if self.relation == table.name else self.relation
        # The project may contain the package of an earlier change to this table.
        nodes = evidence.dbt.code if evidence.dbt else ()
        taken = {part for node in nodes for part in node.split(".")}
        suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
        stems = (_distinct(f"{table.schema_name}_{own}{suffix}") for suffix in suffixes)
        names = ((f"stg_{stem}", f"rehearsal_{stem}") for stem in stems)
        self.model, self.source = next(pair for pair in names if taken.isdisjoint(pair))
        self.reference = _tag("ref", self.model)
        self.original = _tag("source", self.source, "original")
        if evidence.external and evidence.external.is_dbt_model:
            self.original = _tag("ref", table.name)

    def _path(self, name: str, *, is_test: bool = False) -> str:
        project = self.evidence.dbt
        if is_test:
            folder = project.test_path if project else "tests"
        else:
            folder = project.model_path if project else "models"
        return posixpath.normpath(f"{folder}/rehearsal/{name}")

    def _column(self, name: str) -> str:
        """Another warehouse folds names its own way, so there they are left unquoted."""
        return inert(spell(name) if self.evidence.external else quote(name))

    def _selected(self, name: str) -> str:
        column, cast = self._column(name), self.cast
        if not (self.evidence.external and cast and cast.column == name):
            return column
        value = inert(f"({cast.using})") if cast.using else column
        return f"cast({value} as {inert(cast.type)}) as {column}"

    def files(
        self, types: Mapping[str, str], note: str, twins: Mapping[str, str]
    ) -> dict[str, str]:
        """`twins`: for a new column, the old one that it has to agree with."""
        # In another warehouse nothing is migrated, so the model itself gives the new shape.
        is_computed = self.evidence.external is not None
        columns = (
            f"{self._column(twins[name])} as {self._column(name)}"
            if is_computed and name in twins
            else self._selected(name)
            for name in types
        )
        read = self.original if is_computed else _tag("source", self.source, "compat")
        properties = {
            "version": 2,
            **self._sources(),
            "models": [self._contract(types, note, twins)],
        }
        text = "{{ dbt.type_string() }}" if is_computed else "text"
        differing = (
            " is distinct from ".join(f"cast({self._column(name)} as {text})" for name in pair)
            for pair in twins.items()
        )
        agreeing = f"select 1 as fault\nfrom {self.reference}\nwhere {' or '.join(differing)}\n"
        tests = {"names_agree": agreeing} if twins else {}
        tests["keeps_rows"] = (
            f"select *\nfrom (select count(*) as now from {self.reference}) as model\n"
            f"cross join (select count(*) as was from {self.original}) as original\n"
            "where model.now <> original.was\n"
        )
        return {
            self._path(f"{self.model}.sql"): "select\n    "
            + ",\n    ".join(columns)
            + f"\nfrom {read}\n",
            self._path(f"{self.model}.yml"): _yaml(properties),
            **{self._path(f"{self.model}_{n}.sql", is_test=True): sql for n, sql in tests.items()},
        }

    def _sources(self) -> dict[str, Any]:
        table = self.evidence.table
        external = self.evidence.external
        if external is None:
            named = {"compat": self.relation, "original": table.name}
            return {"sources": [_source(self.source, table.schema_name, named)]}
        source = _source(self.source, table.schema_name, {"original": table.name})
        del source["quoting"]
        if external.database:
            source["database"] = inert(external.database)
        return {} if external.is_dbt_model else {"sources": [source]}

    def _contract(
        self, types: Mapping[str, str], note: str, twins: Mapping[str, str]
    ) -> dict[str, Any]:
        evidence = self.evidence
        if evidence.external and evidence.dataset:
            native = {column.name.lower(): column.type for column in evidence.dataset.columns}
            types = {name: native[twins.get(name, name)] for name in types}
            if self.cast:
                types = types | {self.cast.column: self.cast.type}
        elif evidence.dbt and evidence.dbt.adapter == "duckdb":
            types = {name: in_duckdb(kind) for name, kind in types.items()}
        config: dict[str, Any] = {"materialized": "view", "contract": {"enforced": True}}
        if evidence.dbt:
            config["enabled"] = True  # whatever the project's default is
        columns = []
        for name, kind in types.items():
            column: dict[str, Any] = {"name": inert(name), "data_type": inert(kind)}
            if not evidence.external or spell(name) != name:
                column["quote"] = True
            columns.append(column)
        return {
            "name": self.model,
            "description": inert(note),
            "config": config,
            "columns": columns,
        }

    def invariant_tests(self, invariants: Mapping[str, str], reach: Reach) -> dict[str, str]:
        """A test for each invariant: it gives through the model what it gives on the table."""
        files = {}
        others: dict[str, dict[str, str]] = {}  # by schema, the other tables that they read
        for number, (name, sql) in enumerate(invariants.items(), 1):
            was, now = (
                self._redirected(sql, read, reach, others)
                for read in (self.original, self.reference)
            )
            if was != now:  # one that cannot reach the table would be a test that cannot fail
                # With `store_failures`, a test's name is a relation's too.
                test = f"{self.model}_keeps_{number}_{_identifier(name)}"[:NAME_BYTES]
                files[self._path(f"{test}.sql", is_test=True)] = (
                    f"with baseline as (\n{_as_text(was)}\n),\nbridged as (\n{_as_text(now)}\n)\n"
                    "select 1 as fault from (\n"
                    "    (select * from baseline except all select * from bridged)\n"
                    "    union all\n"
                    "    (select * from bridged except all select * from baseline)\n"
                    ") as differences\n"
                )
        if files and others:
            sources = [
                _source(self._source_name(name), name, tables) for name, tables in others.items()
            ]
            files[self._path(f"{self.model}_inputs.yml")] = _yaml(
                {"version": 2, "sources": sources}
            )
        return files

    def _source_name(self, schema: str) -> str:
        return f"{self.source}_{_distinct(schema)}"

    def _redirected(
        self, sql: str, read: str, reach: Reach, others: dict[str, dict[str, str]], depth: int = 0
    ) -> str:
        """The SQL with `read` in place of the table, also inside the views that it uses."""
        table = self.evidence.table
        references = References(sql)
        edits = []
        for used in references.tables:
            named = (r for r in reach.schema.relations.values() if r.name == used.name)
            fitting = [r for r in named if used.schema in ("", r.schema)]
            relation = min(fitting, key=lambda r: (r.schema != "public", r.schema), default=None)
            if relation is None:
                continue
            before, start, end = _extent(used, references.tokens)
            only = "only " if used.only else ""
            if relation.qualified == table.qualified:
                text = only + read
            elif relation.definition and relation.oid in reach.read and depth < _MAX_VIEW_DEPTH:
                inner = relation.definition.strip().rstrip(";")
                text = f"({self._redirected(inner, read, reach, others, depth + 1)})"
            else:
                others.setdefault(relation.schema, {})[_distinct(used.name)] = used.name
                text = only + _tag(
                    "source", self._source_name(relation.schema), _distinct(used.name)
                )
            alias = "" if used.aliased else f" as {inert(spell(used.name))}"
            edits.append(Edit(start, end, text + alias))
            if before.key == "table":  # which takes neither an alias nor a subquery
                edits.append(Edit(before.start, before.end, "SELECT * FROM"))
        for column in (column for column in references.columns if len(column.parts) > 2):
            edits.append(Edit(column.start, column.parts[-2].start, ""))  # it has an alias now
        openers = (match.start() for match in re.finditer(r"\{(?=[{%#])", sql))
        edits += [
            Edit(at, at + 1, inert("{{")[:-1])
            for at in openers
            if not any(edit.start <= at < edit.end for edit in edits)
        ]
        return apply_edits(sql, edits)


def _extent(used: TableReference, tokens: list[Token]) -> tuple[Token, int, int]:
    """The token before a table, and the table's start and end with its `ONLY (...)` or `*`."""
    inside = [at for at, token in enumerate(tokens) if used.start <= token.start < used.end]
    first, last = inside[0], inside[-1]
    if used.only:
        if tokens[first - 1].key == "(":
            first, last = first - 1, last + 1
        first -= 1
    elif last + 1 < len(tokens) and tokens[last + 1].key == "*":
        last += 1
    return tokens[first - 1], tokens[first].start, tokens[last].end


def _as_text(sql: str) -> str:
    """Some types, such as json, have no equality."""
    return f"select cast(rehearsal_row as text) from (\n{sql}\n) as rehearsal_row"


def _source(name: str, schema: str, tables: Mapping[str, str]) -> dict[str, Any]:
    return {
        "name": name,
        "schema": inert(schema),
        "quoting": {"schema": True, "identifier": True},
        "tables": [{"name": key, "identifier": inert(table)} for key, table in tables.items()],
    }


def _yaml(content: Mapping[str, Any]) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
