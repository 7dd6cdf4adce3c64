"""Advice on what keeps a widened key from using its new range: sequences and foreign keys."""

import re
from collections.abc import Iterator
from typing import Any

from rehearsal_pipeline.impact.delta.conversion import Conversion
from rehearsal_pipeline.impact.types.expressions.edge_values import EdgeValues
from rehearsal_pipeline.impact.types.widening.capacity import Capacity
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.impact import Advice
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.session import Session

_LARGEST = {"smallint": 2**15 - 1, "integer": 2**31 - 1, "bigint": 2**63 - 1}
_COLUMNS = "SELECT attrelid, attnum FROM pg_attribute WHERE attrelid = ANY ($1) AND attname = $2"
# Those that the column owns, and those that its default draws on.
_SEQUENCES = f"""
    SELECT seqrelid::regclass::text AS name, format_type(seqtypid, NULL) AS type,
      seqincrement > 0 AS ascends, seqcycle AS cycles,
      CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END AS last
    FROM pg_sequence WHERE seqrelid IN (
      SELECT objid FROM pg_depend
      WHERE classid = 'pg_class'::regclass AND refclassid = classid
        AND (refobjid, refobjsubid) IN ({_COLUMNS})
      UNION
      SELECT refobjid FROM pg_depend JOIN pg_attrdef d ON d.oid = objid
      WHERE classid = 'pg_attrdef'::regclass AND (adrelid, adnum) IN ({_COLUMNS}))
    ORDER BY 1"""
# The column at the other end of each foreign key, in the table where its type can be changed.
_OTHER_ENDS = f"""
    WITH RECURSIVE ends(key, relation, name) AS (
      SELECT conname, attrelid, attname
      FROM pg_constraint, unnest(conkey, confkey) k(own, referenced),
        LATERAL (VALUES (confrelid, referenced, conrelid, own),
                        (conrelid, own, confrelid, referenced)) e(near, here, far, there)
      JOIN pg_attribute ON (attrelid, attnum) = (far, there)
      WHERE contype = 'f' AND conparentid = 0 AND (near, here) IN ({_COLUMNS})
      UNION
      SELECT key, inhparent, name FROM ends JOIN pg_inherits ON inhrelid = relation)
    SELECT string_agg(DISTINCT key, ', ') AS keys, attrelid::regclass::text AS table,
      quote_ident(attname) AS column, format_type(atttypid, atttypmod) AS type,
      CASE WHEN attcollation <> typcollation THEN ' COLLATE ' || attcollation::regcollation
        ELSE '' END AS collate,
      EXISTS (SELECT FROM pg_partitioned_table
              WHERE partrelid = attrelid AND attnum = ANY (partattrs)) AS partitions
    FROM ends JOIN pg_attribute ON (attrelid, attname) = (relation, name) AND attinhcount = 0
    JOIN pg_type t ON t.oid = atttypid
    GROUP BY 2, 3, 4, 5, 6 ORDER BY 2, 3"""


def left_narrow(
    session: Session, schema: Schema, conversion: Conversion, column: str
) -> Iterator[Advice]:
    """`session` is on a database in which the column has its new type, and this name."""
    family = ",".join(map(str, schema.descendants(conversion.table.oid)))
    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")  # so that names come qualified
        sequences = session.records(_SEQUENCES, [f"{{{family}}}", column])
        ends = session.records(_OTHER_ENDS, [f"{{{family}}}", column])
    subject = f"{conversion.table.qualified}.{column}"
    was = _largest(schema, conversion.column.type, conversion.column.type_oid)
    now = _largest(schema, conversion.type, conversion.type_oid)
    if was and now and now > was:
        for sequence in sequences:
            if statement := _widening(sequence, was, now):
                reason = message(
                    "sequence_stays_narrow",
                    column=subject,
                    type=conversion.type,
                    sequence=sequence["name"],
                    last=str(sequence["last"]),  # canonical JSON has no integers this large
                    statement=statement,
                )
                yield Advice(rule="narrow_sequence", reason=reason)
    if not ends:
        return
    capacity = Capacity(EdgeValues(session, schema, conversion, own_rows=False))
    for end in (end for end in ends if capacity.is_too_narrow(end["type"])):
        action = f"ALTER COLUMN {end['column']} TYPE {conversion.type}{end['collate']}"
        reason = message(
            "foreign_key_stays_narrow",
            column=subject,
            type=conversion.type,
            other=f"{end['table']}.{end['column']}",
            other_type=end["type"],
            keys=end["keys"],
            # The type of a partition key cannot be altered.
            statement=None if end["partitions"] else f"ALTER TABLE {end['table']} {action}",
        )
        yield Advice(rule="narrow_foreign_key", reason=reason)


def _widening(sequence: dict[str, Any], was: int, now: int) -> str | None:
    """The statement that lets a sequence count up to `now`, if it stops at `was`."""
    has_own_end = abs(sequence["last"]) < _LARGEST[sequence["type"]]
    if abs(sequence["last"]) > was + 1 or (sequence["cycles"] and has_own_end):
        return None  # it reaches further already, or is meant to go round
    wide = next((name for name, largest in _LARGEST.items() if largest >= now), "bigint")
    statement = f"ALTER SEQUENCE {sequence['name']} AS {wide}"
    if has_own_end:
        return f"{statement} NO {'MAXVALUE' if sequence['ascends'] else 'MINVALUE'}"
    return None if wide == sequence["type"] else statement


def _largest(schema: Schema, type_name: str, type_oid: int) -> int | None:
    """The largest whole number that a type holds, if it is one for counting."""
    kind = schema.types[type_oid]
    if kind.kind == "d" and kind.inner_text:
        return _largest(schema, kind.inner_text, kind.inner)
    if sized := re.fullmatch(r"numeric\((\d+),(-?\d+)\)", type_name):
        return int(10 ** (int(sized[1]) - int(sized[2]))) - 1
    return 10**1000 if type_name == "numeric" else _LARGEST.get(type_name)
