"""What a statement that a program sent does: to its transaction, its session or the database."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.names import literal, spell
from rehearsal_pipeline.sql.syntax import index_of, strings, try_parse, unwrap
from rehearsal_pipeline.sql.tokens import identifiers, opening

Kind = Literal[
    "transaction",  # BEGIN, COMMIT, SAVEPOINT and the like
    "setting",
    "passing",  # it leaves nothing behind, and uses no table
    "lock",
    "read",  # though a function that it calls may write
    "write",
    "definition",  # DDL, and anything else
]

# In these, migration tools keep track of what has run.
VERSION_TABLES = frozenset(
    """__diesel_schema_migrations __drizzle_migrations __EFMigrationsHistory _prisma_migrations
    _sqlx_migrations alembic_version ar_internal_metadata atlas_schema_revisions databasechangelog
    databasechangeloglock django_migrations doctrine_migration_versions flyway_schema_history
    goose_db_version gorp_migrations knex_migrations knex_migrations_lock kysely_migration
    kysely_migration_lock mikro_orm_migrations pgmigrations schema_migrations schema_version
    SequelizeMeta""".split()  # noqa: SIM905
)
# Django brings these up to date after each `migrate`, with a row or four for each model.
_MODEL_REGISTERS = frozenset({"django_content_type", "auth_permission"})
_VERBS: dict[str, Kind] = {
    **dict.fromkeys(("begin", "start", "commit", "end", "rollback", "abort"), "transaction"),
    **dict.fromkeys(("savepoint", "release"), "transaction"),
    **dict.fromkeys(("set", "reset", "discard"), "setting"),
    **dict.fromkeys(("show", "listen", "unlisten", "notify", "checkpoint"), "passing"),
    **dict.fromkeys(("fetch", "move", "close", "deallocate"), "passing"),
    **dict.fromkeys(("select", "with", "values", "table", "(", "declare", "explain"), "read"),
    **dict.fromkeys(("copy", "prepare"), "read"),
    **dict.fromkeys(("insert", "update", "delete", "merge", "truncate", "refresh"), "write"),
    "lock": "lock",
}
_WRITING = (pb.InsertStmt, pb.UpdateStmt, pb.DeleteStmt, pb.MergeStmt)
# One session alone gets the same result at any level of isolation.
_OF_ISOLATION = (
    "transaction",
    "transaction snapshot",
    "transaction_isolation",
    "session characteristics",
)
_SYSTEM_SCHEMAS = ("pg_catalog", "information_schema")


@dataclass(frozen=True)
class Activity:
    kind: Kind
    verb: str
    tables: frozenset[str] = frozenset()  # without their schemas, and without the system's
    functions: frozenset[str] = frozenset()
    reshapes: bool = False  # it adds, alters, renames or drops columns, or renames their table

    @property
    def is_about_versions(self) -> bool:
        return bool(self.tables) and self.tables <= VERSION_TABLES

    @property
    def is_bookkeeping(self) -> bool:
        return bool(self.tables) and self.tables <= VERSION_TABLES | _MODEL_REGISTERS

    @property
    def is_stamp(self) -> bool:
        """Whether it records that a migration has run."""
        return self.is_about_versions and self.verb in ("insert", "update")


@dataclass(frozen=True)
class Setting:
    name: str  # in lower case. Empty for all of them
    sql: str
    is_local: bool = False
    is_reset: bool = False


def activity_of(sql: str, catalogs: Collection[str]) -> Activity:
    """`catalogs` are the server's own tables and views. A user's may begin with `pg_` too."""
    verb = opening(sql)[0]
    kind = _VERBS.get(verb, "definition")
    if kind in ("transaction", "setting", "passing"):
        return Activity(kind, verb)
    if (tree := try_parse(sql)) is None:  # newer than our parser, or too deep: assume the most
        names = frozenset(identifiers(sql))
        return Activity("write" if kind == "read" else kind, verb, names, names)
    nodes = index_of(tree)
    nodes[type(tree)].append(tree)
    relations = _relations(nodes)
    tables = frozenset(r.relname for r in relations if not _is_in(r, catalogs))
    functions = frozenset(strings(call.funcname)[-1] for call in nodes[pb.FuncCall])
    if kind == "read" and _changes(tree, nodes):
        kind = "definition" if nodes[pb.IntoClause] else "write"
    elif verb == "select" and functions == {"set_config"} and not relations:
        kind = "setting"
    return Activity(kind, verb, tables, functions, _reshapes(nodes))


def _relations(nodes: dict[type, list[Any]]) -> list[pb.RangeVar]:
    """Without the queries of a WITH, though one may be named after a table that is used too."""
    named = {query.ctename for query in nodes[pb.CommonTableExpr]}
    named -= {write.relation.relname for kind in _WRITING for write in nodes[kind]}
    for clause in (clause for clause in nodes[pb.WithClause] if not clause.recursive):
        for query in map(unwrap, clause.ctes):
            named -= {query.ctename} & {r.relname for r in index_of(query)[pb.RangeVar]}
    return [r for r in nodes[pb.RangeVar] if r.schemaname or r.relname not in named]


def _is_in(relation: pb.RangeVar, catalogs: Collection[str]) -> bool:
    if relation.schemaname:
        return relation.schemaname in _SYSTEM_SCHEMAS
    return relation.relname in catalogs


def _changes(tree: Any, nodes: dict[type, list[Any]]) -> bool:
    if isinstance(tree, pb.CopyStmt) and tree.is_from:
        return True
    if isinstance(tree, pb.ExplainStmt) and all(
        option.def_elem.defname != "analyze" for option in tree.options
    ):
        return False
    return any(nodes[kind] for kind in (*_WRITING, pb.IntoClause))


def _reshapes(nodes: dict[type, list[Any]]) -> bool:
    of_columns = (pb.AT_AddColumn, pb.AT_DropColumn, pb.AT_AlterColumnType, pb.AT_SetNotNull)
    renamed = (pb.OBJECT_COLUMN, pb.OBJECT_TABLE)
    return any(command.subtype in of_columns for command in nodes[pb.AlterTableCmd]) or any(
        rename.rename_type in renamed for rename in nodes[pb.RenameStmt]
    )


def commits_alone(sql: str) -> bool:
    """Whether PostgreSQL runs it outside every transaction, even at the head of a pipeline."""
    keys = opening(sql, 12)
    is_concurrent = "concurrently" in keys and keys[0] != "refresh"
    return is_concurrent or keys[0] == "vacuum" or named_database(sql) is not None


def named_database(sql: str) -> str | None:
    """The database that a statement creates, drops or renames."""
    tree = try_parse(sql) if opening(sql)[1] == "database" else None
    if isinstance(tree, pb.RenameStmt):
        return str(tree.subname)
    return str(tree.dbname) if isinstance(tree, pb.CreatedbStmt | pb.DropdbStmt) else None


def setting_by_name(name: str, value: str, *, is_local: bool = False) -> Setting:
    """`SET` would take a search path of several schemas for the name of one."""
    if name.lower() != "search_path" and name.isidentifier():
        sql = f"SET {'LOCAL ' * is_local}{spell(name.lower())} = {literal(value)}"
        return Setting(name.lower(), sql, is_local)
    arguments = f"{literal(name)}, {literal(value)}, {str(is_local).lower()}"
    return Setting(name.lower(), f"SELECT pg_catalog.set_config({arguments})", is_local)


def settings_in(sql: str) -> Iterator[Setting]:
    """What a statement of the kind `setting` sets."""
    tree = try_parse(sql)
    if isinstance(tree, pb.DiscardStmt):
        if tree.target == pb.DISCARD_ALL:
            yield Setting("", "RESET ALL", is_reset=True)
            yield Setting("role", "RESET ROLE", is_reset=True)
    elif isinstance(tree, pb.VariableSetStmt):
        name = tree.name.lower()
        is_reset = tree.kind in (pb.VAR_SET_DEFAULT, pb.VAR_RESET, pb.VAR_RESET_ALL)
        if name not in _OF_ISOLATION:
            yield Setting(name, sql, tree.is_local, is_reset)
    elif isinstance(tree, pb.SelectStmt):
        for call in index_of(tree)[pb.FuncCall]:
            name, value, is_local = map(_constant, call.args)
            if name and value is not None:
                yield setting_by_name(name, value, is_local=(is_local or "f")[0] in "tT1yY")
            else:
                yield Setting(name or "set_config", sql)
    else:  # SET CONSTRAINTS
        yield Setting("constraints", sql, is_local=True)


def _constant(node: pb.Node) -> str | None:
    while node.HasField("type_cast"):
        node = node.type_cast.arg
    if node.a_const.HasField("boolval"):
        return str(node.a_const.boolval.boolval)
    return str(node.a_const.sval.sval) if node.a_const.HasField("sval") else None
