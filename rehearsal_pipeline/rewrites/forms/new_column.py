"""A new column is added bare. Its default, its values and its constraints follow."""

from collections.abc import Iterator

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.fill import quiet_fill
from rehearsal_pipeline.rewrites.forms.base import Piece, Replacement, Stalling
from rehearsal_pipeline.rewrites.made import Table, leaves_of
from rehearsal_pipeline.sql.files.ddl import NewColumn, new_column
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.names import derived_name, literal, spell
from rehearsal_pipeline.sql.tokens import closing, opening, source_of, tokenize

_SERIALS = {"smallserial": "smallint", "serial": "integer", "bigserial": "bigint"}
_SERIALS |= {"serial2": "smallint", "serial4": "integer", "serial8": "bigint"}
_OWNER = "SELECT relowner::regrole::text FROM pg_catalog.pg_class WHERE oid = $1"


def add_column(stalling: Stalling) -> Replacement | None:
    column, action = new_column(stalling.sql), stalling.action
    if not (column and action):
        return None
    name, head = spell(column.name), action.head
    constraints = [stalling.ours(f"{head} ADD {each}") for each in column.table_constraints()]
    if column.having("generated"):
        raise NoSafeForm(message("no_form_for_generated", column=column.name))
    # A key that is dropped to make way for this column then stays until the column is filled.
    leads = stalling.can_go_early and stalling.follows_drops and stalling.rewrites_table
    if constraints:
        bare = stalling.ours(column.with_only("default", "not_null", "null", "identity"))
        return Replacement([bare], constraints) if leads else Replacement((), [bare, *constraints])
    if leads:
        return Replacement(before=[stalling.statement])
    default, table = column.having("default"), stalling.table(action.table)
    required = stalling.ours(f"{head} ALTER COLUMN {name} SET NOT NULL")
    if stalling.made.sequence:
        return Replacement(instead=list(_numbered(stalling, column, table, required)))
    if not default:
        is_domain = stalling.rewrites_table
        raise NoSafeForm(message("no_form_for_new_column", column=column.name, is_domain=is_domain))
    pieces: list[Piece] = [
        stalling.ours(column.with_only()),
        stalling.ours(f"{head} ALTER COLUMN {name} SET {default}"),
        *_filling(stalling, table, column.name, _unless_null(stalling, column, default)),
    ]
    return Replacement(instead=[*pieces, required] if column.having("not_null") else pieces)


def _unless_null(stalling: Stalling, column: NewColumn, default: str) -> str:
    """A row is filled until it has a value, which would never end if the default gave none."""
    tokens = tokenize(default)
    value = source_of(default, tokens[[token.key for token in tokens].index("default") + 1 :])
    has_value = f"({value}) IS DISTINCT FROM NULL"
    tried = stalling.session.attempt(f"SELECT DISTINCT {has_value} FROM generate_series(1, 100)")
    if len(tried.rows) > 1:
        raise NoSafeForm(message("default_is_sometimes_null", column=column.name))
    return f" AND {has_value}" if tried.rows == [("f",)] else ""


def _filling(stalling: Stalling, table: Table, column: str, only: str = "") -> Iterator[Piece]:
    name = spell(column)
    for leaf in leaves_of(stalling.session, table):
        yield quiet_fill(stalling.session, leaf, f"{name} = DEFAULT", f"{name} IS NULL{only}")


def _numbered(
    stalling: Stalling, column: NewColumn, table: Table, required: Piece
) -> Iterator[Piece]:
    """A serial. An identity is one too at first, since it can be added only to a filled column."""
    assert stalling.made.sequence
    identity, name = column.having("identity"), spell(column.name)
    typed = _SERIALS.get(tokenize(column.type)[0].name or "", column.type)
    final = spell(table.schema, stalling.made.sequence)
    sequence, options = final, ""
    if identity:
        sequence = spell(table.schema, derived_name(stalling.made.sequence, "meanwhile"))
        tokens = tokenize(identity)
        if "(" in (keys := opening(identity, len(tokens))):
            inner = tokens[keys.index("(") + 1 : closing(tokens, keys.index("("))]
            options = f" {source_of(identity, inner)}"
    altering = f"ALTER TABLE {table.sql} ALTER COLUMN {name}"
    owner = stalling.session.value(_OWNER, [str(table.oid)])
    owning = (
        f"EXECUTE format('ALTER SEQUENCE %s OWNER TO %s', {literal(sequence)}, (\n"
        f"    SELECT relowner::regrole FROM pg_class WHERE oid = {literal(table.sql)}::regclass));"
    )
    yield from map(
        stalling.ours,
        (
            column.with_only(type_name=typed),
            f"CREATE SEQUENCE {sequence} AS {typed}{options}",
            *([block(owning)] if owner != stalling.session.value("SELECT current_user") else []),
            f"ALTER SEQUENCE {sequence} OWNED BY {table.sql}.{name}",
            f"{altering} SET DEFAULT nextval({literal(sequence)})",
        ),
    )
    if identity:  # whose writers need no privilege on its sequence
        yield stalling.ours(f"GRANT USAGE ON SEQUENCE {sequence} TO PUBLIC")
    yield from _filling(stalling, table, column.name)
    yield required
    if identity:
        resuming = f"PERFORM setval({literal(final)}, last_value, is_called) FROM {sequence};"
        yield from map(
            stalling.ours,
            (
                f"{altering} DROP DEFAULT",
                f"ALTER SEQUENCE {sequence} OWNED BY NONE",
                f"{altering} ADD {identity}",
                block(resuming),
                f"DROP SEQUENCE {sequence}",
            ),
        )
