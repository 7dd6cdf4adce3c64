"""A view beside the table that has the new shape. The table is not touched."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rehearsal_pipeline.expand_contract import access, scripts
from rehearsal_pipeline.expand_contract.column_defaults import default_of, read_defaults
from rehearsal_pipeline.expand_contract.dbt_model import Cast, DbtPackage
from rehearsal_pipeline.expand_contract.interface import ExpandStep, ExpectedValue
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Column, Evidence, Grant
from rehearsal_pipeline.model.records.plan import Objection, Plan
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.rewrites.locking import locks_of, taking
from rehearsal_pipeline.rows.row_maker import NewRow
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.plan_script import block, comments
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.redaction.secrets import MASK

_PRIVILEGES = ("SELECT", "INSERT", "UPDATE", "DELETE")
_VALIDATED_ROWS = 10_000
_FULLY_UPDATABLE = 28  # of pg_relation_is_updatable: the bits of INSERT, UPDATE and DELETE


@dataclass(frozen=True)
class ViewColumn:
    """A column of the view."""

    origin: str  # the table's column behind it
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


@dataclass
class CompatView(ExpandStep):
    evidence: Evidence
    columns: dict[str, ViewColumn]
    comment: str  # in the script, on the view and on its dbt model
    purpose: Message  # the same for reports, as a clause that follows the view's name
    steps: tuple[Message, ...] = ()  # that follow its deployment
    limits: tuple[Message, ...] = ()
    objections: tuple[Objection, ...] = ()
    also: tuple[str, str] | None = None  # one more statement, and the one that undoes it
    faults: dict[str, str] = field(default_factory=dict)  # to validate, over every row
    patches: PatchMethod | None = None
    cast: Cast | None = None

    def __post_init__(self) -> None:
        table = self.evidence.table
        self.table = quote(table.schema_name, table.name)
        self.view = quote(table.schema_name, self.evidence.view_name)
        self.package = DbtPackage(self.evidence, self.evidence.view_name, self.cast)

    def plan(self, sandbox: Sandbox) -> Plan:
        types = {name: shown.type for name, shown in self.columns.items()}
        twins = {name: shown.origin for name, shown in self.columns.items() if shown.origin != name}
        evidence = self.evidence
        steps: tuple[Message, ...]
        limits: tuple[Message, ...]
        if evidence.external:  # where the dbt model takes the view's place
            steps = (
                message("build_dbt_model", model=self.package.model),
                message("move_to_dbt_model", model=self.package.model, column=evidence.column),
            )
            limits = ()
        else:
            steps = (message("deploy_view", view=evidence.view, purpose=self.purpose), *self.steps)
            limits = (*self.limits, *self._limits())
        return Plan(
            kind="view",
            migration=self._migration(),
            validation=self._validation(),
            rollback=self._rollback(sandbox),
            dbt_files=self.package.files(types, self.comment, twins),
            limits=limits,
            steps=steps,
            objections=self.objections,
        )

    def patching(self, script: str) -> PatchMethod | None:
        if self.patches is None:
            return None
        # A view that reads the old type does not outlive the change as it is.
        late = (script, *self.patches.late) if self.patches.reads == "view" else self.patches.late
        return PatchMethod(self.patches.by, self.patches.reads, (script,), late)

    def insert(self, row: NewRow) -> tuple[str, str]:
        names = {shown.origin: name for name, shown in self.columns.items() if not shown.sql}
        # Left out, a converted column would get a default that the new type may refuse.
        if not names or self.evidence.values not in (None, "harmless"):
            return row.insert(), row.insert()
        row = row.without(row.cells.keys() - names.keys())
        return row.insert(), row.insert(self.view, names)

    def readings(self) -> list[ExpectedValue]:
        changed = [item for item in self.columns.items() if item[1].origin == self.evidence.column]
        return [
            ExpectedValue(name, self.view, quote(name), shown.value)
            for name, shown in changed or self.columns.items()
        ]

    def widened(self, session: Session, roles: list[str]) -> Iterator[Message]:
        if session.value("SELECT to_regclass($1)", [self.view]):
            origins = {name: shown.origin for name, shown in self.columns.items()}
            yield from access.widened(session, self.evidence, origins, roles)

    def resets(self, session: Session) -> list[tuple[str, str]]:
        defaulted = read_defaults(session, self.view)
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
            return f"{setting}{column.default}"
        # The default contains a secret, which only the server still has.
        stored = default_of(f"{literal(self.table)}::regclass", literal(column.name))
        return block(f"    EXECUTE {literal(setting)} || {stored};")

    def _migration(self) -> str:
        """It takes no lock that any client would wait for."""
        head = [self.comment, "The table's rows and columns stay. Undo with rollback.sql."]
        if self.evidence.external:
            head.insert(0, "This ran on a PostgreSQL stand-in. Do not deploy it: use dbt.patch.")
        return comments(*head) + scripts.transaction(self._making())

    def _making(self) -> list[str]:
        table, view = self.evidence.table, self.view
        rights = " WITH (security_invoker = true)" if self.evidence.has_security_invoker else ""
        lines = [f"CREATE VIEW {view}{rights} AS\n{view_query(self.table, self.columns)}"]
        defaults = [
            self._copying_default(name, column)
            for name, column in self._writable.items()
            if column.default
        ]
        if defaults:
            why = comments("SET ... = DEFAULT takes the view's default, not the table's.")
            lines += [why + defaults[0], *defaults[1:]]
        lines.append(f"\nCOMMENT ON VIEW {view} IS {literal(self.comment)}")
        if self.also:
            lines.append(self.also[0])
        if table.owner:
            lines.append(f"ALTER VIEW {view} OWNER TO {quote(table.owner)}")
        revoked = ", ".join(["PUBLIC", *map(quote, table.default_grantees)])
        why = comments(
            "Clear what default privileges gave, then grant no more than the table does."
        )
        lines.append(f"\n{why}REVOKE ALL ON {view} FROM {revoked}")
        # With its owner's rights, a view would skip row-level security for whoever may read it.
        if self.evidence.has_security_invoker or not table.row_security:
            lines += scripts.granting(self._grants(), view)
        return lines

    def _rollback(self, sandbox: Sandbox) -> str:
        statements = [f"DROP VIEW {self.view} RESTRICT"]
        if self.also:
            statements.append(self.also[1])
        with sandbox.original() as session, session.scratch():
            for sql in self._making():
                session.attempt(sql)
            if locking := taking(locks_of(session, lambda: list(map(session.attempt, statements)))):
                statements.insert(0, block(locking))
        head = [
            "Undoes migration.sql. Rows written through the view are in the table, and stay there.",
            "Revert consumers.patch and dbt.patch first: what they moved to the view needs it.",
        ]
        return comments(*head) + scripts.transaction(statements)

    def _grants(self) -> Iterator[Grant]:
        grants = [grant for grant in self.evidence.table.grants if grant.privilege in _PRIVILEGES]
        granted = {(grant.role, grant.privilege, grant.column) for grant in grants}
        for grant in grants:
            if grant.column is None:
                yield grant
            for name, shown in self.columns.items():
                reveals = {(grant.role, grant.privilege, other) for other in shown.inputs}
                if shown.origin == grant.column and reveals <= granted:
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
            faults["the view is not writable"] = (
                f"pg_relation_is_updatable(compat, false) <> {_FULLY_UPDATABLE}"
            )
        if self._writable:
            pairs = (f"({literal(name)}, {literal(c.name)})" for name, c in self._writable.items())
            faults["the view's defaults are not the table's"] = f"""EXISTS (
        SELECT FROM (VALUES {", ".join(pairs)}) v(shown, kept)
        WHERE {default_of("compat", "shown")}
        IS DISTINCT FROM {default_of("original", "kept")}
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

    def _limits(self) -> Iterator[Message]:
        evidence, table = self.evidence, self.evidence.table
        yield message("view_refuses_commands", merge_too=evidence.source_major < 17)
        if any(column.default for column in self._writable.values()):
            yield message("view_copies_defaults")
        if computed := tuple(c.name for c in table.columns if c.identity or c.generated):
            yield message("view_refuses_set_default", columns=computed)
        if not evidence.has_security_invoker:
            yield message("view_runs_as_owner", major=evidence.source_major)
            return
        on_table = {(grant.role, grant.privilege) for grant in table.grants if not grant.column}
        on_columns_only = {
            grant.role or "PUBLIC"
            for grant in table.grants
            if grant.column and (grant.role, "SELECT") not in on_table
        }
        if on_columns_only:
            yield message("view_closed_to_column_grants", roles=tuple(sorted(on_columns_only)))
