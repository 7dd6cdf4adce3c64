"""What an object has beside its definition: its owner, grants, comment, options and the like."""

from functools import cache
from typing import NamedTuple

from rehearsal_pipeline.sandbox.session import ADMIN, OPERATOR, Session
from rehearsal_pipeline.sql.oids import FIRST_USER_OID


class Setting(NamedTuple):
    kind: str
    slot: str  # a setting replaces any other in its slot
    sql: str
    reset: str  # leaves the slot empty
    oid: int
    column: int


Settings = dict[tuple[str, str], Setting]  # by kind and slot. Those at their default are left out


def _role(oid: str) -> str:
    """The sandbox's own role stands for whoever deploys."""
    return f"""CASE WHEN {oid} = 0 THEN 'PUBLIC' WHEN pg_get_userbyid({oid})
        IN ('{OPERATOR}', '{ADMIN}') THEN 'CURRENT_USER' ELSE {oid}::regrole::text END"""


def _owned(catalog: str, word: str, owner: str, acl: str, where: str = "true") -> str:
    return f"""SELECT o.oid, {word} AS word, (pg_identify_object(o.tableoid, o.oid, 0)).identity,
          {owner} AS owner, {acl} AS acl
        FROM {catalog} o WHERE (o.oid >= {FIRST_USER_OID} OR o.oid = to_regnamespace('public'))
          AND {where} AND NOT EXISTS (SELECT FROM pg_depend
            WHERE classid = o.tableoid AND objid = o.oid AND deptype = 'e')"""


_IS_INTERNAL = """EXISTS (SELECT FROM pg_depend
    WHERE classid = o.tableoid AND objid = o.oid AND deptype = 'i')"""
_OWNED = " UNION ALL ".join(
    (
        _owned(
            "pg_class",
            "CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END",
            "relowner",
            """COALESCE(relacl,
                acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner))""",
            "relkind IN ('r', 'p', 'v', 'm', 'S') AND relpersistence <> 't'",
        ),
        _owned("pg_proc", "'ROUTINE'", "proowner", "COALESCE(proacl, acldefault('f', proowner))"),
        _owned(
            "pg_type",
            "'TYPE'",
            "typowner",
            "COALESCE(typacl, acldefault('T', typowner))",
            f"NOT {_IS_INTERNAL}",
        ),
        _owned(
            "pg_namespace",
            "'SCHEMA'",
            "nspowner",
            "COALESCE(nspacl, acldefault('n', nspowner))",
            "nspname !~ '^pg_'",
        ),
        _owned("pg_publication", "'PUBLICATION'", "pubowner", "NULL"),
        _owned("pg_statistic_ext", "'STATISTICS'", "stxowner", "NULL"),
        _owned("pg_collation", "'COLLATION'", "collowner", "NULL"),
        _owned("pg_operator", "'OPERATOR'", "oprowner", "NULL"),
        _owned("pg_ts_config", "'TEXT SEARCH CONFIGURATION'", "cfgowner", "NULL"),
        _owned("pg_ts_dict", "'TEXT SEARCH DICTIONARY'", "dictowner", "NULL"),
    )
)
_SCOPE = f"""WITH owned AS ({_OWNED}),
    relation AS (SELECT c.*, 'ALTER ' || CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'S' THEN 'SEQUENCE'
        WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'TABLE' END || ' ' || identity AS altering
      FROM pg_class c JOIN owned o ON o.oid = c.oid AND word IN ('TABLE', 'SEQUENCE')),
    attribute AS (SELECT a.*, r.oid, relkind,
        format('ALTER TABLE ONLY %s ALTER COLUMN %I', r.oid::regclass, attname) AS altering
      FROM pg_attribute a JOIN relation r ON r.oid = attrelid
      WHERE attnum > 0 AND NOT attisdropped AND relkind <> 'S')"""
_OPTION = "CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END"
_PRIVILEGES = "string_agg(DISTINCT privilege_type{}, ', ')"
_OF_COLUMN = " || ' (' || quote_ident(attname) || ')'"
_ENABLED = """CASE {} WHEN 'D' THEN ' DISABLE' WHEN 'R' THEN ' ENABLE REPLICA'
    ELSE ' ENABLE ALWAYS' END"""
_COMMENTED = """CASE WHEN i.type LIKE '% column' THEN 'COLUMN ' || i.identity
    WHEN i.type = 'table constraint' THEN 'CONSTRAINT ' || i.identity
    WHEN i.type = 'domain constraint' THEN (SELECT format('CONSTRAINT %I ON DOMAIN %s', conname,
      contypid::regtype) FROM pg_constraint WHERE oid = objoid)
    ELSE upper(replace(i.type, ' object', '')) || ' ' || i.identity END"""
_DEFAULT_ACLS = f"""
    SELECT 'ALTER DEFAULT PRIVILEGES FOR ROLE ' || {_role("defaclrole")}
        || COALESCE(' IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace, '') AS altering,
      format(' %s ON %s ', {_PRIVILEGES.format("")}, CASE defaclobjtype WHEN 'r' THEN 'TABLES'
        WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'FUNCTIONS' WHEN 'T' THEN 'TYPES'
        WHEN 'n' THEN 'SCHEMAS' ELSE 'LARGE OBJECTS' END) AS privileges,
      {_role("grantee")} AS grantee, {_OPTION} AS option
    FROM pg_default_acl, LATERAL (SELECT CASE WHEN defaclnamespace = 0 THEN acldefault(
        CASE defaclobjtype WHEN 'S' THEN 's' ELSE defaclobjtype END, defaclrole) END) b(built_in),
      LATERAL (SELECT * FROM aclexplode({{}}) EXCEPT SELECT * FROM aclexplode({{}})) p
    GROUP BY defaclrole, defaclnamespace, defaclobjtype, p.grantee, is_grantable"""


def _select(kind: str, start: str, sql: str, reset: str, source: str, slot: str = "''") -> str:
    """Both statements begin with `start`."""
    place = "oid::int8, attnum" if source.startswith("attribute") else "0, 0"
    return f"""SELECT '{kind}', {start} || {slot}, {start} || {sql}, {start} || {reset}, {place}
        FROM {source}"""


def _flag(kind: str, sql: str, reset: str, source: str) -> str:
    return _select(kind, "altering", f"' {sql}'", f"' {reset}'", source)


def _options(kind: str, source: str, options: str, prefix: str = "") -> str:
    return _select(
        kind,
        "altering",
        f"format(' SET ({prefix}%s = %L)', option_name, option_value)",
        f"format(' RESET ({prefix}%s)', option_name)",
        f"{source}, pg_options_to_table({options})",
        slot="option_name",
    )


def _grants(source: str, on: str, column: str = "") -> str:
    privileges = f"{_PRIVILEGES.format(column)} || ' ON ' || {on}"
    grant = f"'GRANT ' || {privileges} || ' TO ' || {_role('grantee')} || {_OPTION}"
    revoke = f"'REVOKE ' || {privileges} || ' FROM ' || {_role('grantee')}"
    grouped = f"{source} GROUP BY oid, {on}, grantee, is_grantable"
    return f"SELECT 'grant', {grant}, {grant}, {revoke}, 0, 0 FROM {grouped}"


def _of_access() -> list[str]:
    grant, revoke = "' GRANT' || privileges || 'TO '", "' REVOKE' || privileges || 'FROM '"
    grant, revoke = f"{grant} || grantee || option", f"{revoke} || grantee"
    given = f"({_DEFAULT_ACLS.format('defaclacl', 'built_in')}) d"
    taken = f"({_DEFAULT_ACLS.format('built_in', 'defaclacl')}) d"
    return [
        _select(
            "owner",
            "format('ALTER %s %s OWNER TO ', word, identity)",
            _role("owner"),
            "'CURRENT_USER'",
            f"owned WHERE {_role('owner')} <> 'CURRENT_USER'",
        ),
        _grants("owned, aclexplode(acl)", "(word || ' ' || identity)"),
        _grants("attribute, aclexplode(attacl)", "oid::regclass", _OF_COLUMN),
        _select("default privilege", "altering", grant, revoke, given, slot=grant),
        _select("default privilege", "altering", revoke, grant, taken, slot=revoke),
        _flag(
            "row security",
            "ENABLE ROW LEVEL SECURITY",
            "DISABLE ROW LEVEL SECURITY",
            "relation WHERE relrowsecurity",
        ),
        _flag(
            "forced",
            "FORCE ROW LEVEL SECURITY",
            "NO FORCE ROW LEVEL SECURITY",
            "relation WHERE relforcerowsecurity",
        ),
    ]


def _of_relations() -> list[str]:
    index = (
        "(SELECT indexrelid::regclass, indisreplident, indisclustered, indrelid, relname AS name \
        FROM pg_index JOIN pg_class c ON c.oid = indexrelid) i"
    )
    return [
        _flag("unlogged", "SET UNLOGGED", "SET LOGGED", "relation WHERE relpersistence = 'u'"),
        _options("option", "relation", "reloptions"),
        _options(
            "toast option",
            "relation r JOIN pg_class t ON t.oid = r.reltoastrelid",
            "t.reloptions",
            "toast.",
        ),
        _select(
            "replica identity",
            "altering || ' REPLICA IDENTITY '",
            """CASE relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING'
                ELSE 'USING INDEX ' || quote_ident(name) END""",
            "'DEFAULT'",
            f"""relation LEFT JOIN {index} ON indrelid = oid AND indisreplident
                WHERE relkind IN ('r', 'p') AND relreplident <> 'd'""",
        ),
        _select(
            "cluster",
            "altering",
            "' CLUSTER ON ' || quote_ident(name)",
            "' SET WITHOUT CLUSTER'",
            f"relation JOIN {index} ON indrelid = oid AND indisclustered",
        ),
        *(
            _select(
                word.lower(),
                "altering",
                f"{_ENABLED.format(mode)} || ' {word} ' || quote_ident({name})",
                f"' ENABLE {word} ' || quote_ident({name})",
                f"relation r JOIN {source} = r.oid WHERE {mode} <> 'O'",
                slot=name,
            )
            for word, source, name, mode in (
                ("TRIGGER", "pg_trigger ON NOT tgisinternal AND tgrelid", "tgname", "tgenabled"),
                ("RULE", "pg_rewrite ON ev_class", "rulename", "ev_enabled"),
            )
        ),
        _select(
            "range",
            "altering",
            """format(' AS %s INCREMENT BY %s MINVALUE %s MAXVALUE %s START WITH %s CACHE %s %s',
                seqtypid::regtype, seqincrement, seqmin, seqmax, seqstart, seqcache,
                CASE WHEN seqcycle THEN 'CYCLE' ELSE 'NO CYCLE' END)""",
            "NULL",
            "relation JOIN pg_sequence ON seqrelid = oid",
        ),
        _select(
            "owned by",
            "altering || ' OWNED BY '",
            "(pg_identify_object(refclassid, refobjid, refobjsubid)).identity",
            "'NONE'",
            """relation JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = oid
                WHERE relkind = 'S' AND deptype = 'a' AND refobjsubid > 0""",
        ),
    ]


def _of_columns(major: int) -> list[str]:
    storage = """' SET STORAGE ' || CASE {} WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL'
        WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END"""
    of_type = "(SELECT typstorage FROM pg_type WHERE oid = atttypid)"
    queries = [
        _select(
            "statistics",
            "altering || ' SET STATISTICS '",
            "attstattarget",
            "'-1'",
            "attribute WHERE attstattarget >= 0",
        ),
        _select(
            "storage",
            "altering",
            storage.format("attstorage"),
            storage.format(of_type),
            f"attribute WHERE attstorage <> {of_type}",
        ),
        _options("column option", "attribute", "attoptions"),
        # Without ONLY, which a partitioned table refuses.
        _select(
            "not null",
            "format('ALTER TABLE %s ALTER COLUMN %I', oid::regclass, attname)",
            "' SET NOT NULL'",
            "' DROP NOT NULL'",
            "attribute WHERE attnotnull",
        ),
    ]
    compression = _select(
        "compression",
        "altering || ' SET COMPRESSION '",
        "CASE attcompression WHEN 'p' THEN 'pglz' ELSE 'lz4' END",
        "'default'",
        "attribute WHERE attcompression <> ''",
    )
    return queries + ([compression] if major >= 14 else [])


def _of_others() -> list[str]:
    domain = """(SELECT t.*, 'ALTER DOMAIN ' || identity AS altering
        FROM pg_type t JOIN owned o ON o.oid = t.oid AND word = 'TYPE' WHERE typtype = 'd') d"""
    return [
        _flag("domain not null", "SET NOT NULL", "DROP NOT NULL", f"{domain} WHERE typnotnull"),
        _select(
            "domain default",
            "altering",
            "' SET DEFAULT ' || pg_get_expr(typdefaultbin, 0)",
            "' DROP DEFAULT'",
            f"{domain} WHERE typdefaultbin IS NOT NULL",
        ),
        _select(
            "publishes",
            "'ALTER PUBLICATION ' || quote_ident(pubname)",
            """format(' SET (publish = %L, publish_via_partition_root = %s)', concat_ws(', ',
                CASE WHEN pubinsert THEN 'insert' END, CASE WHEN pubupdate THEN 'update' END,
                CASE WHEN pubdelete THEN 'delete' END, CASE WHEN pubtruncate THEN 'truncate' END),
                pubviaroot::text)""",
            "NULL",
            "pg_publication",
        ),
        _select(
            "comment",
            f"'COMMENT ON ' || {_COMMENTED} || ' IS '",
            "quote_literal(description)",
            "'NULL'",
            f"""pg_description, pg_identify_object(classoid, objoid, objsubid) i
                WHERE objoid >= {FIRST_USER_OID} OR objoid = to_regnamespace('public')""",
        ),
    ]


@cache
def _query(major: int) -> str:
    selects = (*_of_relations(), *_of_columns(major), *_of_others(), *_of_access())
    return f"""{_SCOPE} SELECT * FROM ({" UNION ALL ".join(selects)})
        s(kind, slot, sql, reset, oid, number)"""


def read_settings(session: Session, major: int) -> Settings:
    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")  # so that names come qualified
        session.execute("SET LOCAL jit = off")
        rows = session.records(_query(major))
    found = (
        Setting(r["kind"], r["slot"], r["sql"] or "", r["reset"] or "", r["oid"], r["number"])
        for r in rows
    )
    return {(setting.kind, setting.slot): setting for setting in sorted(found)}
