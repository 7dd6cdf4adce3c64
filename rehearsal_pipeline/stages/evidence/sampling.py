"""An opt-in sample of the source's rows. Columns marked as personal data are never read."""

import logging
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from rehearsal_pipeline.model.snapshot import Sample
from rehearsal_pipeline.postgres.source import Source
from rehearsal_pipeline.sandbox.schema import Relation, Schema
from rehearsal_pipeline.sql.tokens import identifiers

log = logging.getLogger(__name__)

Row = tuple[str | None, ...]
ColumnsByTable = Mapping[int, set[str]]  # by the table's oid

_PARENT_ROWS_FACTOR = 10  # how far a table may exceed the limit for the sake of foreign keys


@dataclass
class _TableSample:
    table: Relation
    columns: list[str]  # that may be read
    rows: dict[Row, None] = field(default_factory=dict)  # an ordered set

    @property
    def name(self) -> tuple[str, str]:
        return self.table.schema, self.table.name

    def values_in(self, rows: list[Row], columns: list[str]) -> list[Row]:
        """The distinct values that these rows have in some of the columns."""
        positions = [self.columns.index(name) for name in columns]
        return list(dict.fromkeys(tuple(row[at] for at in positions) for row in rows))


def take_sample(
    source: Source,
    schema: Schema,
    relations: list[Relation],
    personal: ColumnsByTable | None,
    limit: int,
) -> tuple[Sample, ...]:
    """`personal` is None without a catalog. With one, a table that it lacks is not sampled."""
    withheld = _withheld(schema, personal)
    samples: dict[int, _TableSample] = {}
    for table in (relation for relation in relations if relation.kind == "r"):
        stored = (attribute.name for attribute in table.attributes if not attribute.generated)
        if columns := [name for name in stored if name not in withheld[table.oid]]:
            samples[table.oid] = _TableSample(table, columns)
    log.info("Sampling up to %d rows from each of %d tables", limit, len(samples))
    _read_rows(source, samples, limit)
    return tuple(
        Sample(
            schema_name=sample.table.schema,
            table=sample.table.name,
            columns=tuple(sample.columns),
            rows=tuple(sample.rows),
            is_partial=len(sample.rows) >= limit,
        )
        for sample in samples.values()
        if sample.rows
    )


def _read_rows(source: Source, samples: dict[int, _TableSample], limit: int) -> None:
    """The first rows of each table, and then the rows that their foreign keys refer to."""
    with source.sampler() as sampler:
        pending = deque((s, sampler.rows(s.name, s.columns, limit)) for s in samples.values())
        while pending:
            sample, rows = pending.popleft()
            new_rows = [row for row in rows if row not in sample.rows]
            if not new_rows:
                continue
            sample.rows |= dict.fromkeys(new_rows)
            for key in sample.table.foreign_keys:
                parent = samples.get(key.parent)
                if parent is None or len(parent.rows) >= _PARENT_ROWS_FACTOR * limit:
                    continue
                columns = [attribute.name for attribute in sample.table.numbered(key.columns)]
                if not set(columns) <= set(sample.columns):
                    continue
                parent_columns = [a.name for a in parent.table.numbered(key.parent_columns)]
                keys = sample.values_in(new_rows, columns)
                matching = (parent_columns, keys)
                referred = sampler.rows(parent.name, parent.columns, len(keys), matching)
                pending.append((parent, referred))


def _withheld(schema: Schema, personal: ColumnsByTable | None) -> ColumnsByTable:
    """A mark spreads to partitions, along foreign keys, and to what a column is generated from."""
    if personal is None:
        return {oid: set() for oid in schema.relations}
    withheld: dict[int, set[str]] = {}
    for oid, relation in schema.relations.items():
        marks = [personal[table] for table in (oid, *schema.ancestors(oid)) if table in personal]
        if marks:
            withheld[oid] = set().union(*marks)
        else:  # the catalog does not describe the table
            withheld[oid] = {attribute.name for attribute in relation.attributes}
    has_spread = True
    while has_spread:
        has_spread = False
        for oid, relation in schema.relations.items():
            more = _revealing_columns(relation, schema, withheld, personal) - withheld[oid]
            if more:
                withheld[oid] |= more
                has_spread = True
    return withheld


def _revealing_columns(
    relation: Relation, schema: Schema, withheld: ColumnsByTable, personal: ColumnsByTable
) -> set[str]:
    """The columns of a relation from which a withheld value could be learned."""
    names: set[str] = set()
    for attribute in relation.attributes:
        if attribute.generated and attribute.name in withheld[relation.oid]:
            names |= identifiers(attribute.default or "")
    for key in relation.foreign_keys:
        if key.parent not in personal:
            continue
        parent_columns = schema.relations[key.parent].numbered(key.parent_columns)
        for column, referred in zip(relation.numbered(key.columns), parent_columns, strict=True):
            if referred.name in withheld[key.parent]:
                names.add(column.name)
    return names
