"""Which objects read alike in two databases of one server, so that they need be read only once.

A catalog row is never altered: a new one takes its place, with the id of the transaction that wrote
it. So an object with the same rows is the same, and it prints the same unless something that it
depends on has other rows.
"""

from dataclasses import dataclass

from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

# In a query, this follows the id of a relation or a routine, and makes a condition of it.
WHICH = "/* which */"
EVERY = f">= {FIRST_USER_OID}"

# By catalog: the column with the object that a row is a part of. These rows have an id too.
_OF_PARTS = {
    "pg_attrdef": "adrelid",
    "pg_constraint": "greatest(conrelid, contypid)",
    "pg_enum": "enumtypid",
    "pg_policy": "polrelid",
    "pg_rewrite": "ev_class",
    "pg_statistic_ext": "stxrelid",
    "pg_trigger": "tgrelid",
}
_OF_ROWS = (
    *_OF_PARTS.items(),
    ("pg_attribute", "attrelid"),
    ("pg_depend", "objid"),
    ("pg_description", "objoid"),
    ("pg_index", "indrelid"),
    ("pg_inherits", "inhrelid"),
    ("pg_inherits", "inhparent"),  # a default partition has what the others leave
    ("pg_partitioned_table", "partrelid"),
    ("pg_sequence", "seqrelid"),
    *(
        (f"pg_{name}", "oid")
        for name in "class collation opclass operator proc ts_config ts_dict type".split()  # noqa: SIM905
    ),
)
_ROWS = " UNION ALL ".join(
    f"SELECT {owner}, ctid, xmin, tableoid FROM {catalog} WHERE {owner} {EVERY}"
    for catalog, owner in _OF_ROWS
)
_PRINTING = """TimeZone DateStyle IntervalStyle extra_float_digits bytea_output lc_monetary
    standard_conforming_strings quote_all_identifiers""".split()  # noqa: SIM905
_SETTINGS = ", ".join(f"current_setting('{name}')" for name in _PRINTING)
# The object 0 stands for the settings by which constants are printed. No role is ever renamed.
# Before version 14, PostgreSQL did alter the row of an index that became invalid.
_MARKS = f"""
    SELECT owner, sum(hashtidextended(place, catalog::int8 << 32 | writer::text::int8))::text
    FROM ({_ROWS} UNION ALL SELECT indrelid, ctid, xmin, 0 FROM pg_index WHERE NOT indisvalid
    ) r(owner, place, writer, catalog) GROUP BY 1
    UNION ALL SELECT oid, nspname FROM pg_namespace
    UNION ALL SELECT 0, ROW({_SETTINGS})::text"""
_DEPENDENTS = f"""
    WITH RECURSIVE reached(id) AS (
      SELECT unnest('{{}}'::oid[])
      UNION SELECT dependent FROM reached JOIN (
        SELECT objid, refobjid FROM pg_depend WHERE objid {EVERY}
        UNION ALL SELECT reltype, oid FROM pg_class WHERE oid {EVERY} AND relkind = 'c'
      ) edges(dependent, used) ON used = id)
    SELECT id FROM reached
    UNION SELECT indrelid FROM pg_index JOIN reached ON indexrelid = id
    """ + "".join(
    f" UNION SELECT {owner} FROM {catalog} JOIN reached ON oid = id"
    for catalog, owner in _OF_PARTS.items()
)

Marks = dict[int, str]


@dataclass(frozen=True)
class Reuse:
    """What of an earlier reading still holds."""

    lasting: frozenset[int] = frozenset()
    which: str = EVERY  # the others


def read_marks(session: Session) -> Marks:
    """The session's search path has to be pg_catalog."""
    marks: Marks = {}
    for oid, mark in session.catalog_rows(_MARKS):
        marks[int(oid)] = marks.get(int(oid), "") + mark
    return marks


def reuse_of(session: Session, earlier: Marks, now: Marks) -> Reuse:
    if earlier.get(0) != now[0]:
        return Reuse()
    changed = [oid for oid, mark in now.items() if earlier.get(oid) != mark]
    if len(changed) * 2 > len(now):
        return Reuse()
    rows = session.catalog_rows(_DEPENDENTS.replace("{}", _array(changed)))
    stale = {int(oid) for (oid,) in rows}
    wanted = sorted(oid for oid in stale if oid >= FIRST_USER_OID)
    return Reuse(frozenset(now.keys() - stale - {0}), f"= ANY ('{_array(wanted)}'::oid[])")


def _array(oids: list[int]) -> str:
    return "{" + ",".join(map(str, oids)) + "}"
