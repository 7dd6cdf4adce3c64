"""What PostgreSQL records as depending on a column, in an order in which it can be dropped."""

from collections.abc import Iterable
from dataclasses import dataclass

from rehearsal_pipeline.sandbox.session import Session

# A view stands for its rule, and a generated column for its expression.
_DEPENDENTS = """
    SELECT DISTINCT o.type AS kind, o.identity, x.class::int8, x.id::int8, x.part,
      CASE WHEN k.oid IS NOT NULL AND k.conrelid <> 0
             THEN format('ALTER TABLE %s DROP CONSTRAINT %I', k.conrelid::regclass, k.conname)
           WHEN a.attname IS NOT NULL
             THEN format('ALTER TABLE %s DROP COLUMN %I', a.attrelid::regclass, a.attname)
           ELSE format('DROP %s %s', upper(replace(o.type, ' object', '')), o.identity) END AS drop,
      CASE WHEN k.oid IS NOT NULL THEN format('ALTER TABLE %s ADD CONSTRAINT %I %s',
                                              k.conrelid::regclass, k.conname,
                                                pg_get_constraintdef(k.oid))
           WHEN o.type = 'index'
             THEN replace(pg_get_indexdef(x.id), ' ON ONLY ', ' ON ') END AS create
    FROM pg_depend d
    LEFT JOIN pg_rewrite r
      ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid AND r.rulename = '_RETURN'
    LEFT JOIN pg_attrdef e ON d.classid = 'pg_attrdef'::regclass AND e.oid = d.objid
    CROSS JOIN LATERAL (
      SELECT CASE WHEN coalesce(r.oid, e.oid) IS NULL THEN d.classid ELSE 'pg_class'::regclass END,
        coalesce(r.ev_class, e.adrelid, d.objid), coalesce(e.adnum, d.objsubid)) x(class, id, part)
    CROSS JOIN pg_identify_object(x.class, x.id, x.part) o
    LEFT JOIN pg_constraint k ON x.class = 'pg_constraint'::regclass AND k.oid = x.id
    LEFT JOIN pg_attribute a ON x.part > 0 AND (a.attrelid, a.attnum) = (x.id, x.part)
    WHERE {} AND d.deptype IN ('n', 'a')
      AND o.type NOT IN ('sequence', 'publication relation')
      AND coalesce(k.coninhcount = 0 AND k.conparentid = 0 AND k.contype <> 'n', true)
      AND coalesce(a.attinhcount = 0, true)
      AND NOT EXISTS (SELECT FROM pg_depend p
        WHERE (p.classid, p.objid) = (x.class, x.id) AND p.deptype = 'P')
    ORDER BY 1, 2"""
_ON_COLUMN = """d.refclassid = 'pg_class'::regclass AND (d.refobjid, d.refobjsubid) IN (
      SELECT attrelid, attnum FROM pg_attribute WHERE attrelid = ANY ($1::oid[]) AND attname = $2)
      AND (x.id, x.part) <> (d.refobjid, d.refobjsubid)"""
_ON_OBJECT = """d.deptype = 'n' AND (
      (d.refclassid, d.refobjid) = ($1::oid, $2::oid) AND $3::int IN (0, d.refobjsubid)
      OR d.refclassid = 'pg_class'::regclass AND d.refobjid IN (
        SELECT conindid FROM pg_constraint WHERE oid = $2 AND contype IN ('p', 'u'))
      OR $3 = 0 AND d.refclassid = 'pg_type'::regclass AND d.refobjid IN (
        SELECT unnest(ARRAY[oid, typarray]) FROM pg_type WHERE typrelid = $2))"""
# PostgreSQL rebuilds these by itself when the column's type changes.
CARRIED = frozenset({"table constraint", "index", "statistics object"})


@dataclass(frozen=True)
class Dependent:
    kind: str
    identity: str
    drop: str
    create: str | None  # of a constraint or an index


def dependents(
    session: Session, tables: Iterable[int], column: str, *, carried: bool
) -> list[Dependent]:
    """Each comes after everything that depends on it, so that none needs CASCADE."""
    ordered: list[Dependent] = []
    seen: set[tuple[int, int, int]] = set()

    def visit(condition: str, values: list[str], *, every: bool) -> None:
        for row in session.records(_DEPENDENTS.format(condition), values):
            address = (row.pop("class"), row.pop("id"), row.pop("part"))
            if address not in seen and (every or row["kind"] not in CARRIED):
                seen.add(address)
                visit(_ON_OBJECT, [str(part) for part in address], every=True)
                ordered.append(Dependent(**row))

    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")
        visit(_ON_COLUMN, ["{" + ",".join(map(str, tables)) + "}", column], every=carried)
    return ordered
