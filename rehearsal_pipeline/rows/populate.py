"""Give rows to the empty tables that matter, since triggers and joins show nothing without."""

from collections.abc import Iterable

from rehearsal_pipeline.model.snapshot import Sample
from rehearsal_pipeline.rows.row_maker import RowMaker
from rehearsal_pipeline.sandbox.loader import SKIP_TRIGGERS
from rehearsal_pipeline.sandbox.schema import Constraint, Relation, Schema
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import literal, quote

ROWS_PER_TABLE = 8
MAX_PARTITIONS = 24  # of one table


def populate(maker: RowMaker, relations: list[Relation], samples: Iterable[Sample]) -> list[str]:
    """Fill the empty tables from their samples, or else with made-up rows.

    Returns the names of those that are still empty.
    """
    session, schema = maker.session, maker.schema
    sampled = {(sample.schema_name, sample.table): sample for sample in samples}
    session.begin()
    session.execute(SKIP_TRIGGERS.format("true"))
    tables = [r for r in _parents_first(relations, schema) if r.kind == "r"]
    empty = [table for table in tables if _is_empty(session, table)]
    for table in empty:
        siblings = schema.children[table.parents[0]] if table.parents else [table.oid]
        place = siblings.index(table.oid)
        if sample := sampled.get((table.schema, table.name)):
            for number, row in enumerate(sample.rows, 1):
                given = dict(zip(sample.columns, row, strict=True))
                maker.insert(table, number, given, sparse=False)
        if place < MAX_PARTITIONS and _is_empty(session, table):
            _fill(maker, table, range(place * ROWS_PER_TABLE + 1, (place + 1) * ROWS_PER_TABLE + 1))
    close_keys(session, schema, empty)
    for table in empty:
        _advance_sequences(session, table)
    session.execute(SKIP_TRIGGERS.format("false"))
    for view in _parents_first(relations, schema):
        if view.kind == "m":
            session.attempt(f"REFRESH MATERIALIZED VIEW {view.quoted}")
    unfilled = [t.qualified for t in empty if not t.parents and _is_empty(session, t)]
    session.commit()
    return unfilled


def _fill(maker: RowMaker, table: Relation, numbers: range) -> None:
    if not maker.insert_together(table, numbers):
        for number in numbers:
            if not maker.insert(table, number, {}, sparse=number == numbers[-1]):
                break


def _is_empty(session: Session, table: Relation) -> bool:
    return not session.attempt(f"SELECT 1 FROM ONLY {table.quoted} LIMIT 1").rows


def _parents_first(relations: list[Relation], schema: Schema) -> list[Relation]:
    wanted = {relation.oid for relation in relations}
    ordered: list[Relation] = []

    def visit(oid: int) -> None:
        if oid in wanted:
            wanted.remove(oid)
            relation = schema.relations[oid]
            parents = (d for key in relation.foreign_keys for d in schema.descendants(key.parent))
            for other in (*parents, *relation.uses_relations):
                visit(other)
            ordered.append(relation)

    for relation in relations:
        visit(relation.oid)
    return ordered


def close_keys(session: Session, schema: Schema, tables: list[Relation]) -> None:
    """Point rows that a cycle left dangling at a parent, or remove them."""
    removed = True
    while removed:
        removed = False
        for table in tables:
            for key in table.foreign_keys:
                if parent := schema.relations.get(key.parent):
                    removed |= _close_key(session, table, key, parent)


def _close_key(session: Session, table: Relation, key: Constraint, parent: Relation) -> bool:
    own = ", ".join(f"c.{quote(a.name)}" for a in table.numbered(key.columns))
    theirs = ", ".join(f"p.{quote(a.name)}" for a in parent.numbered(key.parent_columns))
    dangling = f"""ROW({own}) IS NOT NULL
        AND NOT EXISTS (SELECT FROM {parent.quoted} p WHERE ROW({theirs}) = ROW({own}))"""
    names = ", ".join(quote(a.name) for a in table.numbered(key.columns))
    rows = session.attempt(f"SELECT ctid FROM ONLY {table.quoted} c WHERE {dangling}").rows
    for index, (ctid,) in enumerate(rows):
        for offset in (index, 0):
            choice = f"SELECT {theirs} FROM {parent.quoted} p ORDER BY ctid OFFSET {offset} LIMIT 1"
            update = f"UPDATE ONLY {table.quoted} SET ({names}) = ({choice}) WHERE ctid = $1"
            if not session.attempt(update, [ctid]).failure:
                break
    delete = f"DELETE FROM ONLY {table.quoted} c WHERE {dangling}"
    return bool(rows) and session.attempt(delete).tag not in ("DELETE 0", "")


def _advance_sequences(session: Session, table: Relation) -> None:
    for column in table.attributes:
        if column.identity:
            sequence = f"pg_get_serial_sequence({literal(table.quoted)}, {literal(column.name)})"
        elif column.default and column.default.startswith("nextval("):
            sequence = column.default.removeprefix("nextval")
        else:
            continue
        highest = f"greatest(max({quote(column.name)})::bigint, nextval({sequence}))"
        session.attempt(f"SELECT setval({sequence}, {highest}) FROM {table.quoted}")
