"""Each part of a schema as PostgreSQL stores it, by ids and without names.

A part's text changes when something that it mentions is renamed. Its stored form does not, so in
two copies of one database it tells whether the part itself has changed.
"""

from typing import NamedTuple

from rehearsal_pipeline.sandbox.marks import WHICH
from rehearsal_pipeline.sandbox.parts import Part
from rehearsal_pipeline.sandbox.session import Session


class StoredForm(NamedTuple):
    owner: int  # the relation, routine or type that has the part
    digest: str


StoredForms = dict[tuple[str, int, int], StoredForm]  # by kind of part, id and column number


def _whole_row(kind: str, catalog: str, key: str, owner: str, *names: str) -> str:
    without = "".join(f" - '{name}'" for name in names)
    return f"""SELECT '{kind}', {key}, 0, {owner}, (to_jsonb(r){without})::text FROM {catalog} r
        WHERE {owner} {WHICH}"""


_FORMS = (
    _whole_row(
        "constraint",
        "pg_constraint",
        "oid",
        "greatest(conrelid, contypid)",
        "conname",
        "connamespace",
    ),
    _whole_row("index", "pg_index", "indexrelid", "indrelid", "indcheckxmin", "indisclustered"),
    _whole_row("trigger", "pg_trigger", "oid", "tgrelid", "tgname") + " AND NOT tgisinternal",
    _whole_row("rule", "pg_rewrite", "oid", "ev_class", "rulename") + " AND rulename <> '_RETURN'",
    _whole_row("policy", "pg_policy", "oid", "polrelid", "polname"),
    _whole_row("label", "pg_enum", "oid", "enumtypid", "enumlabel", "enumsortorder"),
    "SELECT 'member', oid, 0, 0, to_jsonb(r)::text FROM pg_publication_rel r",  # always read
    _whole_row("range", "pg_sequence", "seqrelid", "seqrelid"),
    _whole_row("partition_key", "pg_partitioned_table", "partrelid", "partrelid", "partdefid"),
    _whole_row(
        "definition", "pg_proc", "oid", "oid", "proname", "pronamespace", "proacl", "proowner"
    ),
    f"""SELECT 'definition', ev_class, 0, ev_class, ev_action::text FROM pg_rewrite
        WHERE rulename = '_RETURN' AND ev_class {WHICH}""",
    f"""SELECT CASE WHEN relispartition THEN 'partition_of' ELSE 'inherits' END, inhrelid, 0,
          inhrelid,
          concat(array_agg(inhparent ORDER BY inhseqno), pg_get_expr(relpartbound, inhrelid))
        FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE inhrelid {WHICH}
        GROUP BY inhrelid, relispartition, relpartbound""",
    f"""SELECT 'column', attrelid, attnum, attrelid, concat_ws(' ', atttypid, atttypmod,
          attcollation, attnotnull, attidentity, attgenerated, attstattarget, attstorage,
          attoptions, adbin)
        FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attnum > 0 AND attrelid {WHICH}
          AND attrelid NOT IN (SELECT oid FROM pg_class WHERE relkind IN ('i', 'I', 't', 'S'))""",
)
# The places in the text that an expression was read from are no part of its meaning.
_STORED = f"""
    SELECT kind, id, number, owner, md5(regexp_replace(form, 'location -?[0-9]+', '', 'g'))
    FROM ({" UNION ALL ".join(_FORMS)}) f(kind, id, number, owner, form)"""


def read_stored_forms(session: Session, which: str) -> StoredForms:
    """The session's search path has to be pg_catalog."""
    return {
        (kind, int(oid), int(number)): StoredForm(int(owner), digest)
        for kind, oid, number, owner, digest in session.catalog_rows(_STORED.replace(WHICH, which))
    }


def is_stored_alike(before: Part, after: Part, was: StoredForms, now: StoredForms) -> bool:
    """For a part that was made again, or has no stored form, the text decides."""
    old, new = ((p.kind, p.row_id or p.object_id, p.column) for p in (before, after))
    if old == new and old in was:
        return was[old] == now.get(new)
    return before.text == after.text
