"""A view beside the table that has the new shape. The table is not touched."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rehearsal_pipeline.expand_contract import access, scripts
from rehearsal_pipeline.expand_contract.dbt_model import DbtPackage
from rehearsal_pipeline.expand_contract.interface import ExpandStep, Reading
from rehearsal_pipeline.model.records.evidence import Column, Evidence, Grant
from rehearsal_pipeline.model.records.plan import Objection, Plan
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.rows.row_maker import NewRow
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.redaction.secrets import MASK

_PRIVILEGES = ("SELECT", "INSERT", "UPDATE", "DELETE")
_VALIDATED_ROWS = 10_000
_WITH_DEFAULTS = """SELECT attname FROM pg_catalog.pg_attribute
    WHERE attrelid = pg_catalog.to_regclass($1) AND atthasdef"""


@dataclass(frozen=True)
class ViewColumn:
    """A column of the view."""

    origin: str
    type: str
    sql: str | None = None  # if it is computed, and so cannot be written
    inputs: frozenset[str] = frozenset()  # the other columns that it reveals

    @property
    def value(self) -> str:
        return self.sql or quote(self.origin)


def columns_of(evidence: Evidence) -> dict[str, ViewColumn]:
    return {column.name: ViewColumn(column.name, column.type) for column in evidence.table.columns}


def view_query(table: str, columns: dict[str, ViewColumn]) -> str:
    listed = (
        shown.value + ("" if shown.value == quote(name) else f" AS {quote(name)}")
        for name, shown in columns.items()
    )
    return "SELECT\n    " + ",\n    ".join(listed) + f"\nFROM {table}"


def _default_of(relation: str, column: str) -> str:
    return f"""(SELECT pg_get_expr(adbin, adrelid)
            FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
            WHERE adrelid = {relation} AND attname = {column})"""


@dataclass
class CompatView(ExpandStep):
    evidence: Evidence
    columns: dict[str, ViewColumn]
    note: str
    steps: tuple[str, ...]  # that follow its deployment
    limits: tuple[str, ...] = ()
    objections: tuple[Objection, ...] = ()
    also: tuple[str, str] | None = None  # one more statement, and the one that undoes it
    faults: dict[str, str] = field(default_factory=dict)  # to validate, over every row
    patches: PatchMethod | None = None

    def __post_init__(self) -> None:
        table = self.evidence.table
        self.table = quote(table.schema_name, table.name)
        self.view = quote(table.schema_name, self.evidence.view_name)
        self.package = DbtPackage(self.evidence, self.evidence.view_name)

    def plan(self) -> Plan:
        types = {name: shown.type for name, shown in self.columns.items()}
        twins = {name: shown.origin for name, shown in self.columns.items() if shown.origin != name}
        undo = [f"DROP VIEW {self.view} RESTRICT;", *(self.also or ())[1:]]
        plan = Plan(
            kind="view",
            migration=self._migration(),
            validation=self._validation(),
            rollback=scripts.noted(
                (
                    "Undoes migration.sql. Rows written through the view are in the "
                    "table, and stay there."
                ),
                "Revert consumers.patch and dbt.patch first: what they moved to the view needs it.",
            )
            + scripts.transaction(undo),
            dbt_files=self.package.files(types, self.note, twins),
            limits=(*self.limits, *self._limits()),
            steps=(
                (
                    f"Deploy migration.sql, then run validate.sql. The view {self.evidence.view} "
                    f"{self.note[0].lower()}{self.note[1:]}"
                ),
                *self.steps,
            ),
            objections=self.objections,
        )
        return self._for_elsewhere(plan) if self.evidence.external else plan

    def _for_elsewhere(self, plan: Plan) -> Plan:
        """The dbt model takes the view's place."""
        warning = scripts.noted(
            "This ran on a PostgreSQL stand-in. Do not deploy it: use dbt.patch."
        )
        steps = (
            f"Merge dbt.patch, and run `dbt build --select {self.package.model}` in the warehouse.",
            f"Move each consumer to that model. Change {self.evidence.column} once none needs it.",
        )
        return Plan.model_validate(
            dict(plan) | {"migration": warning + plan.migration, "steps": steps, "limits": ()}
        )

    def patching(self, script: str) -> PatchMethod | None:
        if self.patches is None:
            return None
        # A view that reads the old type does not outlive the change as it is.
        late = (script, *self.patches.late) if self.patches.reads == "view" else self.patches.late
        return PatchMethod(self.patches.by, self.patches.reads, (script,), late)

    def insert(self, row: NewRow) -> tuple[str, str]:
        names = {shown.origin: name for name, shown in self.columns.items() if not shown.sql}
        # Left out, a converted column would get a default that the new type need not hold.
        if not names or self.evidence.values not in (None, "harmless"):
            return row.insert(), row.insert()
        row = row.without(row.cells.keys() - names.keys())
        return row.insert(), row.insert(self.view, names)

    def readings(self) -> list[Reading]:
        changed = [item for item in self.columns.items() if item[1].origin == self.evidence.column]
        return [
            Reading(name, self.view, quote(name), shown.value)
            for name, shown in changed or self.columns.items()
        ]

    def widened(self, session: Session, roles: list[str]) -> Iterator[str]:
        if session.value("SELECT to_regclass($1)", [self.view]):
            origins = {name: shown.origin for name, shown in self.columns.items()}
            yield from access.widened(session, self.evidence, origins, roles)

    def resets(self, session: Session) -> list[tuple[str, str]]:
        defaulted = {name for (name,) in session.execute(_WITH_DEFAULTS, [self.view])}
        return [
            (
                f"UPDATE {self.table} SET {quote(shown.origin)} = DEFAULT",
                f"UPDATE {self.view} SET {quote(name)} = DEFAULT",
            )
            for name, shown in self.columns.items()
            if name in defaulted
        ]

    @property
    def _writable(self) -> dict[str, Column]:
        """The table's column behind each of the view's that takes a value."""
        behind = {
            name: self.evidence.table.column(shown.origin)
            for name, shown in self.columns.items()
            if not shown.sql
        }
        return {name: column for name, column in behind.items() if not column.generated}

    def _copying_default(self, name: str, column: Column) -> str:
        setting = f"ALTER VIEW {self.view} ALTER COLUMN {quote(name)} SET DEFAULT "
        if MASK not in (column.default or ""):
            return f"{setting}{column.default};"
        # It holds a secret, which only the server still has.
        stored = _default_of(f"{literal(self.table)}::regclass", literal(column.name))
        return scripts.block(f"    EXECUTE {literal(setting)} || {stored};")

    def _migration(self) -> str:
        table, view = self.evidence.table, self.view
        rights = " WITH (security_invoker = true)" if self.evidence.has_security_invoker else ""
        defaults = [
            self._copying_default(name, column)
            for name, column in self._writable.items()
            if column.default
        ]
        if defaults:
            defaults.insert(0, "-- SET ... = DEFAULT takes the view's default, not the table's.")
        lines = [
            f"CREATE VIEW {view}{rights} AS",
            view_query(self.table, self.columns) + ";",
            *defaults,
            "",
            f"COMMENT ON VIEW {view} IS {literal(self.note)};",
            *(self.also or ())[:1],
        ]
        if table.owner:
            lines.append(f"ALTER VIEW {view} OWNER TO {quote(table.owner)};")
        revoked = ", ".join(["PUBLIC", *map(quote, table.default_grantees)])
        lines += [
            "",
            "-- Clear what default privileges gave, then grant no more than the table does.",
            f"REVOKE ALL ON {view} FROM {revoked};",
        ]
        # With its owner's rights, a view would skip row-level security for whoever may read it.
        if self.evidence.has_security_invoker or not table.row_security:
            lines += scripts.granting(self._grants(), view)
        head = scripts.noted(
            self.note, "The table's rows and columns stay. Undo with rollback.sql."
        )
        return head + scripts.transaction(lines)

    def _grants(self) -> Iterator[Grant]:
        grants = [grant for grant in self.evidence.table.grants if grant.privilege in _PRIVILEGES]
        held = {(grant.role, grant.privilege, grant.column) for grant in grants}
        for grant in grants:
            if grant.column is None:
                yield grant
            for name, shown in self.columns.items():
                reveals = {(grant.role, grant.privilege, other) for other in shown.inputs}
                if shown.origin == grant.column and reveals <= held:
                    yield grant.model_copy(update={"column": name})

    def _validation(self) -> str:
        faults = {
            "the view does not exist": "compat IS NULL",
            "the view has other columns than were proven": f"""ARRAY(
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = compat AND attnum > 0 ORDER BY attnum
    ) <> ARRAY[{", ".join(map(literal, self.columns))}]::text[]""",
            "the view grants a privilege that the table does not": """EXISTS (
        SELECT FROM pg_class c, aclexplode(c.relacl) a
        WHERE c.oid = compat AND a.grantee <> c.relowner AND NOT has_table_privilege(
            CASE a.grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(a.grantee) END,
            original, a.privilege_type)
    )""",
        }
        if any(not shown.sql for shown in self.columns.values()):
            faults["the view is not writable"] = "pg_relation_is_updatable(compat, false) <> 28"
        if self._writable:
            pairs = (f"({literal(name)}, {literal(c.name)})" for name, c in self._writable.items())
            faults["the view's defaults are not the table's"] = f"""EXISTS (
        SELECT FROM (VALUES {", ".join(pairs)}) v(shown, kept)
        WHERE {_default_of("compat", "shown")}
        IS DISTINCT FROM {_default_of("original", "kept")}
    )"""
        for name, shown in self.columns.items():
            if shown.origin != name:
                faults["the two names give different values"] = f"""EXISTS (
        SELECT FROM (SELECT * FROM {self.view} LIMIT {_VALIDATED_ROWS}) v
        WHERE {scripts.differ(f"v.{quote(shown.origin)}", f"v.{quote(name)}")}
    )"""
        if self.evidence.has_security_invoker:
            faults["the view runs with its owner's rights"] = """NOT EXISTS (
        SELECT FROM pg_class WHERE oid = compat AND 'security_invoker=true' = ANY (reloptions)
    )"""
        declare = (
            f"    compat oid := to_regclass({literal(self.view)});\n"
            f"    original oid := to_regclass({literal(self.table)});"
        )
        return scripts.validation(faults | self.faults, declare, brief=not self.faults)

    def _limits(self) -> list[str]:
        evidence, table = self.evidence, self.evidence.table
        limits = [
            "Plain COPY, TRUNCATE and ON CONFLICT ON CONSTRAINT refuse a view"
            + (", and so does MERGE before PostgreSQL 17." if evidence.source_major < 17 else "."),
        ]
        if any(column.default for column in self._writable.values()):
            limits.append(
                "The view has copies of the table's defaults. When you change one on the table, "
                "change it on the view too: validate.sql fails until they agree."
            )
        if computed := [c.name for c in table.columns if c.identity or c.generated]:
            limits.append(
                f"Through the view, PostgreSQL refuses SET ... = DEFAULT for {', '.join(computed)}."
            )
        whole = {(grant.role, grant.privilege) for grant in table.grants if not grant.column}
        partial = {
            g.role or "PUBLIC" for g in table.grants if (g.role, "SELECT") not in whole and g.column
        }
        if partial and evidence.has_security_invoker:
            limits.append(
                f"Roles with only column grants ({', '.join(sorted(partial))}) cannot read through "
                "the view. Keep their queries on the table until the contract."
            )
        if not evidence.has_security_invoker:
            limits.append(
                f"PostgreSQL {evidence.source_major} has no security_invoker, so the "
                "view runs with "
                "its owner's rights. Repeat on the view any privilege that you later revoke on the "
                "table, and drop it before enabling row-level security."
            )
        return limits
