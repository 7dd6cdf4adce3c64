"""Read a database's items from the system catalogs.

The Delta's parts say that something differs. These also say how to make it, and hide nothing.
"""

from functools import cache

from rehearsal_pipeline.rewrites.undo.items import Address, Item, Key
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

Items = dict[Key, Item]

_FIELDS = {
    "catalog": "o.tableoid::regclass::text",
    "oid": "o.oid::int8",
    "number": "0",
    "kind": "",
    "name": "''",
    "schema": "''",
    "identity": "(pg_identify_object(o.tableoid, o.oid, 0)).identity",
    "parent": "0::int8",
    "place": "''",
    "definition": "''",
    "expression": "''",
    "is_inherited": "false",
    "columns": "NULL::int2[]",
    "refers": "0::int8",
    "refers_columns": "NULL::int2[]",
}
_TEXTS = ("kind", "name", "schema", "identity", "definition", "expression")
_OTHERS = {  # each with the prefix of its columns
    "pg_collation": "coll",
    "pg_conversion": "con",
    "pg_operator": "opr",
    "pg_opclass": "opc",
    "pg_opfamily": "opf",
    "pg_ts_config": "cfg",
    "pg_ts_dict": "dict",
}
_TYPE_OF_OBJECT = "(pg_identify_object(o.tableoid, o.oid, 0)).type"
_SCOPE = f"""WITH own_schema AS (SELECT tableoid, oid, nspname FROM pg_namespace
      WHERE nspname !~ '^(pg_|information_schema$)'),
    own_relation AS (SELECT c.tableoid, c.oid, relname, relkind, relnamespace, relispartition
      FROM pg_class c JOIN own_schema n ON n.oid = relnamespace
      WHERE c.oid >= {FIRST_USER_OID} AND NOT EXISTS (SELECT FROM pg_depend
        WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e'))"""
_ALONE = f"""o.oid >= {FIRST_USER_OID} AND NOT EXISTS (SELECT FROM pg_depend
    WHERE classid = o.tableoid AND objid = o.oid AND deptype IN ('e', 'i'))"""
_COLUMNS = (
    "pg_attribute a JOIN own_relation t ON t.oid = attrelid AND attnum > 0 AND NOT attisdropped"
)
_COLLATION = "COALESCE(' COLLATE ' || nullif({}, {})::regcollation, '')"
_TYPED = "format_type(atttypid, atttypmod) || " + _COLLATION.format(
    "attcollation", "(SELECT typcollation FROM pg_type WHERE oid = atttypid)"
)
_TYPE = f"""CASE typtype
    WHEN 'e' THEN ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = o.oid
      ORDER BY enumsortorder)::text
    WHEN 'd' THEN format_type(typbasetype, typtypmod) || {_COLLATION.format("typcollation", "0")}
    WHEN 'r' THEN (SELECT 'range of ' || rngsubtype::regtype FROM pg_range WHERE rngtypid = o.oid)
    ELSE (SELECT string_agg(quote_ident(attname) || ' ' || {_TYPED}, ', ' ORDER BY attnum)
      FROM pg_attribute WHERE attrelid = typrelid AND NOT attisdropped) END"""
_POLICY = """concat_ws(' ', CASE WHEN NOT polpermissive THEN 'AS RESTRICTIVE' END,
    'FOR', CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
      WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
    'TO', (SELECT string_agg(CASE r WHEN 0 THEN 'PUBLIC' ELSE r::regrole::text END, ', ')
      FROM unnest(polroles) r),
    'USING (' || pg_get_expr(polqual, polrelid) || ')',
    'WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')"""
_PUBLISHED = """concat_ws(' ', '(' || (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum)
      FROM pg_attribute WHERE attrelid = prrelid AND attnum = ANY (prattrs::int2[])) || ')',
    'WHERE (' || pg_get_expr(prqual, prrelid) || ')')"""


def _select(source: str, **given: str) -> str:
    fields = _FIELDS | given
    listed = (
        f"""COALESCE(({sql})::text COLLATE "C", '') AS {name}"""
        if name in _TEXTS
        else f"{sql} AS {name}"
        for name, sql in fields.items()
    )
    return f"SELECT {', '.join(listed)} FROM {source}"


def _in_schema(source: str, prefix: str, where: str = _ALONE, **given: str) -> str:
    joined = f"{source} JOIN own_schema n ON n.oid = o.{prefix}namespace WHERE {where}"
    return _select(joined, **{"name": f"o.{prefix}name", "schema": "nspname"} | given)


def _on_table(source: str, table: str, name: str, where: str = "true", **given: str) -> str:
    joined = f"{source} JOIN own_relation t ON t.oid = {table} WHERE {where}"
    member = {"name": name, "identity": f"quote_ident({name})"}
    return _select(joined, parent="t.oid::int8", place="t.oid::regclass::text", **member | given)


def _objects() -> list[str]:
    is_identity = "EXISTS (SELECT FROM pg_depend WHERE classid = o.tableoid AND objid = o.oid \
        AND deptype = 'i')"
    named = {"identity": "o.oid::regclass"}
    return [
        _select("own_schema o", kind="'schema'", name="nspname"),
        _select("pg_publication o", kind="'publication'", name="pubname"),
        _select(f"pg_cast o WHERE {_ALONE}", kind="'cast'"),
        _in_schema("pg_extension o", "ext", kind="'extension'"),
        _in_schema(
            "own_relation o",
            "rel",
            "relkind IN ('r', 'p', 'v', 'm', 'S')",
            kind=_TYPE_OF_OBJECT,
            definition=f"""CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(o.oid)
                WHEN relkind = 'p' THEN pg_get_partkeydef(o.oid)
                WHEN relkind = 'S' AND {is_identity} THEN 'of an identity' END""",
            **named,
        ),
        _in_schema(
            "pg_proc o",
            "pro",
            kind=_TYPE_OF_OBJECT,
            identity="""CASE WHEN prokind = 'a' AND pronargs = 0
                THEN replace(o.oid::regprocedure::text, '()', '(*)')
                ELSE o.oid::regprocedure::text END""",
            definition="CASE WHEN prokind IN ('f', 'p') THEN pg_get_functiondef(o.oid) END",
        ),
        _in_schema("pg_type o", "typ", kind="'type'", definition=_TYPE),
        _in_schema(
            "pg_statistic_ext o",
            "stx",
            kind="'statistics'",
            definition="pg_get_statisticsobjdef(o.oid)",
        ),
        *(_in_schema(f"{c} o", prefix, kind=_TYPE_OF_OBJECT) for c, prefix in _OTHERS.items()),
    ]


def _of_columns() -> list[str]:
    def select(source: str, where: str, **given: str) -> str:
        column = {"name": "attname", "identity": "quote_ident(attname)", "columns": "ARRAY[attnum]"}
        return _select(
            f"{_COLUMNS} {source} WHERE relkind IN ('r', 'p', 'v') AND {where}",
            parent="t.oid::int8",
            place="t.oid::regclass::text",
            **column | given,
        )

    default = "JOIN pg_attrdef o ON (adrelid, adnum) = (attrelid, attnum)"
    own = {"oid": "t.oid::int8", "number": "attnum"}
    return [
        select(
            f"LEFT {default} AND attgenerated <> ''",
            "relkind <> 'v'",
            catalog="'pg_class'",
            kind="'column'",
            definition=_TYPED,
            expression="""'(' || pg_get_expr(adbin, adrelid)
                || CASE attgenerated WHEN 's' THEN ') STORED' ELSE ') VIRTUAL' END""",
            is_inherited="attinhcount > 0",
            **own,
        ),
        select(
            default, "attgenerated = ''", kind="'default'", definition="pg_get_expr(adbin, adrelid)"
        ),
        select(
            "",
            "attidentity <> '' AND NOT (relispartition AND attinhcount > 0)",
            catalog="'pg_attribute'",
            kind="'identity'",
            definition="CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END",
            expression="pg_get_serial_sequence(t.oid::regclass::text, attname)",
            **own,
        ),
    ]


def _of_tables() -> list[str]:
    return [
        _on_table(
            "pg_constraint o",
            "conrelid",
            "conname",
            "contype <> 't' AND NOT (contype = 'f' AND conparentid <> 0)",
            kind="""CASE WHEN contype IN ('c', 'n') THEN 'check'
                WHEN contype = 'f' THEN 'foreign key' ELSE 'key' END""",
            definition="pg_get_constraintdef(o.oid)",
            expression="pg_get_expr(conbin, conrelid)",
            is_inherited="coninhcount > 0",
            columns="conkey",
            refers="confrelid::int8",
            refers_columns="confkey",
        ),
        _on_table(
            "pg_index JOIN pg_class o ON o.oid = indexrelid",
            "indrelid",
            "o.relname",
            """NOT EXISTS (SELECT FROM pg_constraint
                WHERE conindid = o.oid AND conrelid = indrelid AND contype IN ('p', 'u', 'x'))""",
            kind="'index'",
            schema="(SELECT nspname FROM own_schema WHERE oid = o.relnamespace)",
            identity="o.oid::regclass",
            # Without ONLY, it takes over the indexes that the partitions have.
            definition="replace(pg_get_indexdef(o.oid), ' ON ONLY ', ' ON ')",
            is_inherited="o.relispartition",
            columns="""ARRAY(SELECT refobjsubid::int2 FROM pg_depend
                WHERE classid = o.tableoid AND objid = o.oid AND refobjsubid > 0)""",
        ),
        _on_table(
            "pg_trigger o",
            "tgrelid",
            "tgname",
            "NOT tgisinternal AND tgparentid = 0",
            kind="'trigger'",
            definition="pg_get_triggerdef(o.oid)",
        ),
        _on_table(
            "pg_rewrite o",
            "ev_class",
            "rulename",
            "rulename <> '_RETURN'",
            kind="'rule'",
            definition="pg_get_ruledef(o.oid)",
        ),
        _on_table("pg_policy o", "polrelid", "polname", kind="'policy'", definition=_POLICY),
        _on_table(
            "pg_inherits o JOIN pg_class c ON c.oid = inhrelid",
            "inhrelid",
            "''",
            "t.relkind IN ('r', 'p')",
            oid="inhrelid::int8",
            number="inhseqno",
            kind="CASE WHEN t.relispartition THEN 'partition' ELSE 'inheritance' END",
            identity="inhparent::regclass",
            definition="pg_get_expr(relpartbound, c.oid)",
            refers="inhparent::int8",
        ),
    ]


def _of_others(major: int) -> list[str]:
    def of_type(source: str, kind: str, name: str, type_oid: str, **given: str) -> str:
        place = {"parent": f"{type_oid}::int8", "place": f"{type_oid}::regtype::text"}
        return _select(source, kind=f"'{kind}'", name=name, **place | given)

    def published(source: str, publication: str, **given: str) -> str:
        return _select(
            f"{source} o JOIN pg_publication p ON p.oid = {publication}",
            kind="'published'",
            parent="p.oid::int8",
            place="quote_ident(pubname)",
            **given,
        )

    queries = [
        of_type(
            "pg_enum o", "label", "enumlabel", "enumtypid", identity="quote_literal(enumlabel)"
        ),
        of_type(
            f"pg_constraint o WHERE contypid >= {FIRST_USER_OID} AND contype = 'c'",
            "domain check",
            "conname",
            "contypid",
            identity="quote_ident(conname)",
            definition="pg_get_constraintdef(o.oid)",
        ),
        published(
            "pg_publication_rel",
            "prpubid",
            identity="'TABLE ONLY ' || prrelid::regclass",
            definition=_PUBLISHED if major >= 15 else "''",
        ),
    ]
    if major >= 15:
        identity = "'TABLES IN SCHEMA ' || pnnspid::regnamespace"
        queries.append(published("pg_publication_namespace", "pnpubid", identity=identity))
    return queries


@cache
def _query(major: int) -> str:
    selects = (*_objects(), *_of_columns(), *_of_tables(), *_of_others(major))
    return f"{_SCOPE} SELECT * FROM ({' UNION ALL '.join(selects)}) i"


def read_items(session: Session, major: int, where: str = "true") -> Items:
    """In the order in which they were made."""
    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")  # so that names come qualified
        session.execute("SET LOCAL jit = off")
        rows = session.records(f"{_query(major)} WHERE {where} ORDER BY oid, number")
    items = {}
    for row in rows:
        address = Address(row.pop("catalog"), row.pop("oid"), row.pop("number"))
        for name in ("columns", "refers_columns"):
            row[name] = tuple(row[name] or ())
        item = Item(address, **row)
        items[item.key] = item
    return items
