"""An opt-in sample of the source's rows. Columns marked as personal data are never read."""

import logging
from collections.abc import Mapping

from rehearsal_pipeline.model.snapshot import Sample
from rehearsal_pipeline.postgres.source import Source
from rehearsal_pipeline.sandbox.schema import Relation, Schema
from rehearsal_pipeline.sql.tokens import identifiers

log = logging.getLogger(__name__)

Row = tuple[str | None, ...]


def take_sample(
    source: Source,
    schema: Schema,
    relations: list[Relation],
    personal: Mapping[int, set[str]] | None,
    limit: int,
) -> tuple[Sample, ...]:
    """`personal` is None without a catalog. With one, a table that it lacks is not sampled."""
    tables = {relation.oid: relation for relation in relations if relation.kind == "r"}
    withheld = _withheld(schema, personal)
    columns = {
        oid: [a.name for a in table.attributes if not a.generated and a.name not in withheld[oid]]
        for oid, table in tables.items()
    }
    tables = {oid: table for oid, table in tables.items() if columns[oid]}
    log.info("Sampling up to %d rows from each of %d tables", limit, len(tables))
    taken: dict[int, dict[Row, None]] = {oid: {} for oid in tables}
    with source.sampler() as sampler:
        pending = [
            (oid, sampler.rows((table.schema, table.name), columns[oid], limit))
            for oid, table in tables.items()
        ]
        for oid, rows in pending:  # then the rows that those refer to
            fresh = [row for row in rows if row not in taken[oid]]
            taken[oid] |= dict.fromkeys(fresh)
            for key in tables[oid].foreign_keys:
                own = [attribute.name for attribute in tables[oid].numbered(key.columns)]
                parent = tables.get(key.parent)
                if not (fresh and parent and set(own) <= set(columns[oid])):
                    continue
                theirs = [attribute.name for attribute in parent.numbered(key.parent_columns)]
                wanted = list({tuple(row[columns[oid].index(n)] for n in own): 0 for row in fresh})
                if len(taken[parent.oid]) < 10 * limit:
                    place = (parent.schema, parent.name)
                    found = sampler.rows(place, columns[parent.oid], len(wanted), (theirs, wanted))
                    pending.append((parent.oid, found))
    return tuple(
        Sample(
            schema_name=t.schema,
            table=t.name,
            columns=tuple(columns[oid]),
            rows=tuple(taken[oid]),
            is_partial=len(taken[oid]) >= limit,
        )
        for oid, t in tables.items()
        if taken[oid]
    )


def _withheld(schema: Schema, personal: Mapping[int, set[str]] | None) -> dict[int, set[str]]:
    """A mark spreads to partitions, along foreign keys, and to what a column is generated from."""
    found: dict[int, set[str]] = {}
    for oid, relation in schema.relations.items():
        line = [personal[o] for o in (oid, *schema.ancestors(oid)) if personal and o in personal]
        everything = {attribute.name for attribute in relation.attributes}
        found[oid] = set().union(*line) if line or personal is None else everything
    size = -1
    while size != (size := sum(map(len, found.values()))):
        for oid, relation in schema.relations.items():
            for attribute in relation.attributes:
                if attribute.generated and attribute.name in found[oid]:
                    found[oid] |= identifiers(attribute.default or "")
            for key in (k for k in relation.foreign_keys if k.parent in (personal or {})):
                theirs = schema.relations[key.parent].numbered(key.parent_columns)
                for own, other in zip(relation.numbered(key.columns), theirs, strict=True):
                    if other.name in found[key.parent]:
                        found[oid].add(own.name)
    return found
