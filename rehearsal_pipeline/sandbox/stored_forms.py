"""Each part of a schema as PostgreSQL stores it, by ids and without names.

A part's text changes when something that it mentions is renamed. Its stored form does not, so in
two copies of one database it tells whether the part itself has changed.
"""

from rehearsal_pipeline.sandbox.parts import Part
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

StoredForms = dict[tuple[str, int, int], str]  # by kind of part, id and column number


def _whole_row(kind: str, catalog: str, key: str, *names: str) -> str:
    without = "".join(f" - '{name}'" for name in names)
    return f"SELECT '{kind}', {key}, 0, (to_jsonb(r){without})::text FROM {catalog} r"


_FORMS = (
    _whole_row("constraint", "pg_constraint", "oid", "conname", "connamespace"),
    _whole_row("index", "pg_index", "indexrelid", "indcheckxmin", "indisclustered"),
    _whole_row("trigger", "pg_trigger", "oid", "tgname"),
    _whole_row("rule", "pg_rewrite", "oid", "rulename"),
    _whole_row("policy", "pg_policy", "oid", "polname"),
    _whole_row("label", "pg_enum", "oid", "enumlabel", "enumsortorder"),
    _whole_row("member", "pg_publication_rel", "oid"),
    _whole_row("range", "pg_sequence", "seqrelid"),
    _whole_row("partition_key", "pg_partitioned_table", "partrelid", "partdefid"),
    _whole_row("definition", "pg_proc", "oid", "proname", "pronamespace", "proacl", "proowner"),
    "SELECT 'definition', ev_class, 0, ev_action::text FROM pg_rewrite WHERE rulename = '_RETURN'",
    """SELECT CASE WHEN relispartition THEN 'partition_of' ELSE 'inherits' END, inhrelid, 0,
         concat(array_agg(inhparent ORDER BY inhseqno), pg_get_expr(relpartbound, inhrelid))
       FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
       GROUP BY inhrelid, relispartition, relpartbound""",
    """SELECT 'column', attrelid, attnum, concat_ws(' ', atttypid, atttypmod, attcollation,
         attnotnull, attidentity, attgenerated, attstattarget, attstorage, attoptions, adbin)
       FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
       WHERE attnum > 0""",
)
# The places in the text that an expression was read from are no part of its meaning.
_STORED = f"""
    SELECT kind, id, number, md5(regexp_replace(form, 'location -?[0-9]+', '', 'g'))
    FROM ({" UNION ALL ".join(_FORMS)}) f(kind, id, number, form) WHERE id >= {FIRST_USER_OID}"""


def read_stored_forms(session: Session) -> StoredForms:
    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")
        rows = session.execute(_STORED)
    return {(kind or "", int(oid or 0), int(n or 0)): form or "" for kind, oid, n, form in rows}


def is_stored_alike(before: Part, after: Part, was: StoredForms, now: StoredForms) -> bool:
    """For a part that was made again, or has no stored form, the text decides."""
    old, new = ((p.kind, p.row_id or p.object_id, p.column) for p in (before, after))
    if old == new and old in was:
        return was[old] == now.get(new)
    return before.text == after.text
