"""Read the system catalogs of a sandbox database."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, cast

from rehearsal_pipeline.model.records.evidence import Column, Grant, Table
from rehearsal_pipeline.sandbox.introspect_parts import (
    comment_on,
    read_function_defaults,
    read_parts,
)
from rehearsal_pipeline.sandbox.marks import WHICH, Marks, Reuse, read_marks, reuse_of
from rehearsal_pipeline.sandbox.parts import EVERY_KIND, PartKind
from rehearsal_pipeline.sandbox.schema import (
    Aggregate,
    Argument,
    Attachment,
    Attribute,
    Constraint,
    Relation,
    Routine,
    Schema,
    Trigger,
    Type,
)
from rehearsal_pipeline.sandbox.session import ADMIN, OPERATOR, Session
from rehearsal_pipeline.sandbox.stored_forms import read_stored_forms
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

_IDENTITIES: dict[str, Literal["always", "by_default"]] = {"a": "always", "d": "by_default"}
_ARRAY_OF_NAMES = re.compile(r"::reg\w+\[\]")
_USER_SCHEMA = "n.nspname !~ '^(pg_|information_schema$)'"
_NOT_IN_EXTENSION = """NOT EXISTS (SELECT FROM pg_depend e
    WHERE e.classid = '{}'::regclass AND e.objid = {} AND e.deptype = 'e')"""
_USED_BY_RULES = """ARRAY(SELECT DISTINCT d.refobjid::int8 FROM pg_rewrite w
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid
    WHERE w.ev_class = c.oid AND d.refclassid = '{}'::regclass AND d.refobjid <> c.oid)"""

_CODE = "('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)"

_RELATIONS = f"""
    SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, c.relkind AS kind,
      pg_get_userbyid(c.relowner) AS owner, c.reltype::int8 AS type_oid,
      c.relrowsecurity AS row_security,
      ARRAY(SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid) AS parents,
      CASE WHEN c.relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) END AS definition,
      CASE WHEN c.relispartition THEN pg_get_partition_constraintdef(c.oid) END AS bounds,
      {_USED_BY_RULES.format("pg_class")} AS uses_relations,
      {_USED_BY_RULES.format("pg_proc")} AS uses_functions
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid {WHICH} AND {_USER_SCHEMA} AND c.relkind IN ('r', 'p', 'v', 'm', 'c', 'S')
      AND {_NOT_IN_EXTENSION.format("pg_class", "c.oid")}"""

_ATTRIBUTES = f"""
    SELECT attrelid::int8 AS relation, attnum AS number, attname AS name,
      format_type(atttypid, atttypmod) AS type, atttypid::int8 AS type_oid, attnotnull AS not_null,
      pg_get_expr(adbin, adrelid) AS default, attidentity AS identity, atttypmod AS typmod,
      attgenerated <> '' AS generated,
      attnotnull AND (attrelid, attnum) IN (SELECT conrelid, conkey[1] FROM pg_constraint
        WHERE contype = 'n' AND NOT convalidated) AS has_old_nulls,
      (SELECT collname FROM pg_collation WHERE oid = attcollation) AS collation,
      CASE WHEN attcollation <> (SELECT typcollation FROM pg_type WHERE oid = atttypid)
           THEN ' COLLATE ' || attcollation::regcollation ELSE '' END AS collate,
      {comment_on("pg_class", "attrelid", "attnum")} AS comment
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid {WHICH} AND attnum > 0 AND NOT attisdropped
      AND attrelid NOT IN (SELECT oid FROM pg_class WHERE relkind IN ('i', 'I', 't'))
    ORDER BY attrelid, attnum"""

_CONSTRAINTS = f"""
    SELECT conrelid::int8 AS relation, conname AS name, contype AS kind,
      coalesce(conkey, '{{}}') AS columns, pg_get_constraintdef(oid) AS definition,
      confrelid::int8 AS parent, coalesce(confkey, '{{}}') AS parent_columns,
      confupdtype IN ('c', 'n', 'd') OR confdeltype IN ('c', 'n', 'd') AS cascades
    FROM pg_constraint k WHERE conrelid {WHICH} AND contype IN ('c', 'f', 'x')
      AND NOT EXISTS (SELECT FROM pg_constraint p
                      WHERE p.oid = k.conparentid AND p.conrelid = k.conrelid)
    UNION ALL
    SELECT indrelid::int8, relname, 'u',
      ARRAY(SELECT n FROM unnest(indkey) n WHERE n > 0 UNION SELECT refobjsubid::int2 FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjsubid > 0),
      '', 0, '{{}}', false
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indisunique AND indrelid {WHICH}
    ORDER BY 1, 2, 3"""

_ROUTINES = f"""
    SELECT p.oid::int8, n.nspname AS schema, p.proname AS name,
      oidvectortypes(p.proargtypes) AS signature, p.prokind = 'p' AS is_procedure,
      l.lanname AS language, p.prosrc AS source, pg_get_functiondef(p.oid) AS definition,
      p.prorettype::int8 AS returns, format_type(p.prorettype, NULL) AS result,
      CASE WHEN p.prosecdef THEN pg_get_userbyid(p.proowner) END AS definer,
      (SELECT substr(s, 13) FROM unnest(p.proconfig) s WHERE s LIKE 'search\\_path=%')
        AS search_path,
      (SELECT coalesce(json_agg(json_build_object(
          'name', coalesce(p.proargnames[i], ''), 'type', format_type(t, NULL),
          'type_oid', t::int8, 'mode', coalesce(p.proargmodes[i], 'i'),
          'default', pg_get_function_arg_default(p.oid, i::int)) ORDER BY i), '[]')
       FROM unnest(coalesce(p.proallargtypes, p.proargtypes::oid[])) WITH ORDINALITY a(t, i))
        AS arguments
    FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
    JOIN pg_language l ON l.oid = p.prolang
    WHERE p.oid {WHICH} AND {_USER_SCHEMA} AND p.prokind IN ('f', 'p')
      AND {_NOT_IN_EXTENSION.format("pg_proc", "p.oid")}"""

_TYPES = """
    SELECT t.oid::int8, typname AS name, typcategory AS category, typtype AS kind,
      coalesce(nullif(typbasetype, 0), rngsubtype,
               CASE WHEN typcategory = 'A' THEN typelem END, 0)::int8 AS inner,
      CASE WHEN typtype = 'd' THEN format_type(typbasetype, typtypmod) END AS inner_text,
      typrelid::int8 AS relation, typdefault IS NOT NULL AS has_default,
      ARRAY(SELECT enumlabel FROM pg_enum WHERE typtype = 'e' AND enumtypid = t.oid
            ORDER BY enumsortorder) AS labels,
      ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint
            WHERE typtype = 'd' AND contypid = t.oid) AS checks
    FROM pg_type t LEFT JOIN pg_range ON rngtypid = t.oid"""

_FUNCTIONS = "SELECT oid::int8, proname, provolatile FROM pg_proc t"

_TRIGGERS = f"""
    SELECT tgname AS name, tgrelid::int8 AS table, tgfoid::int8 AS function,
      (SELECT proname FROM pg_proc WHERE oid = tgfoid) AS function_name, tgtype AS flags,
      tgattr::int2[] AS columns, encode(tgargs, 'hex') AS arguments,
      pg_get_triggerdef(oid) AS definition, tgenabled AS mode,
      tgparentid <> 0 AS inherited,
      array_remove(ARRAY[tgoldtable, tgnewtable], NULL) AS transition_tables,
      ARRAY(SELECT refobjid::int8 FROM pg_depend
            WHERE classid = 'pg_trigger'::regclass AND objid = pg_trigger.oid
              AND refclassid IN {_CODE} AND refobjid <> tgfoid) AS condition_uses
    FROM pg_trigger WHERE NOT tgisinternal OR (tgparentid <> 0 AND tgconstraint = 0)
    ORDER BY tgrelid::regclass::text, tgname"""

_ATTACHMENTS = f"""
    SELECT kind, name, relation::int8 AS table, definition, expression,
      (SELECT coalesce(json_agg(ARRAY[refobjid::int8, refobjsubid]), '[]') FROM pg_depend
       WHERE classid = class AND objid = id AND refclassid = 'pg_class'::regclass
         AND (refobjsubid > 0 OR refobjid <> relation)) AS columns,
      ARRAY(SELECT refobjid::int8 FROM pg_depend
            WHERE classid = class AND objid = id AND refclassid IN {_CODE}) AS uses
    FROM (
      SELECT 'policy', polname, polrelid, 'pg_policy'::regclass, oid,
        concat_ws(' ', 'FOR', polcmd,
          'TO', (SELECT string_agg(r::regrole::text, ', ' ORDER BY r::regrole::text)
                 FROM unnest(polroles) r),
          CASE WHEN NOT polpermissive THEN 'RESTRICTIVE' END,
          'USING ' || pg_get_expr(polqual, polrelid),
          'WITH CHECK ' || pg_get_expr(polwithcheck, polrelid)),
        concat_ws(', ', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
      FROM pg_policy WHERE polrelid {WHICH}
      UNION ALL
      SELECT 'rule', rulename, ev_class, 'pg_rewrite'::regclass, oid, pg_get_ruledef(oid), NULL
      FROM pg_rewrite WHERE rulename <> '_RETURN' AND ev_class {WHICH}
      UNION ALL
      SELECT 'constraint', conname, conrelid, 'pg_constraint'::regclass, oid,
        pg_get_constraintdef(oid), pg_get_expr(conbin, conrelid)
      FROM pg_constraint WHERE conrelid {WHICH} AND coninhcount = 0
        AND conparentid = 0 AND contype NOT IN ('n', 't')
      UNION ALL
      SELECT 'index', relname, indrelid, 'pg_class'::regclass, indexrelid,
        pg_get_indexdef(indexrelid),
        concat_ws(', ', pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid))
      FROM pg_index JOIN pg_class c ON c.oid = indexrelid
      WHERE indrelid {WHICH} AND NOT c.relispartition
      UNION ALL
      SELECT CASE attgenerated WHEN '' THEN 'default' ELSE 'generated_column' END, attname, adrelid,
        'pg_attrdef'::regclass, d.oid, pg_get_expr(adbin, adrelid), pg_get_expr(adbin, adrelid)
      FROM pg_attrdef d JOIN pg_attribute ON (adrelid, adnum) = (attrelid, attnum)
      WHERE adrelid {WHICH}
    ) o(kind, name, relation, class, id, definition, expression)"""

_AGGREGATES = f"""
    SELECT p.oid::int8, n.nspname || '.' || p.proname AS qualified,
      ARRAY[aggtransfn, aggfinalfn, aggmtransfn, aggminvtransfn, aggmfinalfn]::oid[]::int8[]
        AS parts
    FROM pg_aggregate JOIN pg_proc p ON p.oid = aggfnoid
    JOIN pg_namespace n ON n.oid = p.pronamespace
    WHERE aggfnoid >= {FIRST_USER_OID} AND {_USER_SCHEMA}"""

_OPERATORS = f"""
    SELECT oprname AS name, array_agg(oprcode::oid::int8) AS functions
    FROM pg_operator WHERE oid >= {FIRST_USER_OID} GROUP BY 1"""

# What is stored on a table or a domain counts as the table's or the domain's own.
_USES = f"""
    SELECT holder::int8, always, array_agg(used::int8) AS used FROM (
      SELECT coalesce(ev_class, polrelid, nullif(conrelid, 0), contypid, adrelid, tgrelid, indrelid,
                      objid),
        CASE classid WHEN 'pg_rewrite'::regclass THEN rulename = '_RETURN'
          WHEN 'pg_constraint'::regclass THEN conrelid = 0
          WHEN 'pg_class'::regclass THEN objsubid > 0
          WHEN 'pg_type'::regclass THEN refclassid = classid
          WHEN 'pg_operator'::regclass THEN refclassid = 'pg_proc'::regclass
          ELSE classid IN ('pg_proc'::regclass, 'pg_policy'::regclass) END,
        refobjid
      FROM pg_depend LEFT JOIN pg_rewrite w ON w.oid = objid LEFT JOIN pg_policy p ON p.oid = objid
      LEFT JOIN pg_constraint k ON k.oid = objid LEFT JOIN pg_attrdef d ON d.oid = objid
      LEFT JOIN pg_trigger t ON t.oid = objid LEFT JOIN pg_index ON indexrelid = objid
      WHERE refobjid >= {FIRST_USER_OID}
        AND (refclassid IN {_CODE} OR classid = 'pg_policy'::regclass)
      UNION ALL
      SELECT unnest(ARRAY[castsource, casttarget]), false, castfunc FROM pg_cast UNION ALL
      SELECT unnest(ARRAY[oprleft, oprright]), false, oprcode FROM pg_operator
    ) u(holder, always, used) WHERE holder >= {FIRST_USER_OID} GROUP BY 1, 2"""

_GRANTS = """
    SELECT CASE WHEN grantee <> 0 THEN pg_get_userbyid(grantee) END AS role,
      privilege_type AS privilege, attname AS column, bool_or(is_grantable) AS grantable
    FROM pg_class c, LATERAL (
      SELECT NULL::name, c.relacl UNION ALL
      SELECT attname, attacl FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped
    ) acls(attname, acl), aclexplode(acl)
    WHERE c.oid = $1 AND grantee <> c.relowner GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""

_DEFAULT_GRANTEES = """
    SELECT DISTINCT pg_get_userbyid(grantee) FROM pg_default_acl, aclexplode(defaclacl), pg_class c
    WHERE c.oid = $1 AND defaclobjtype = 'r' AND defaclnamespace IN (0, c.relnamespace)
      AND grantee NOT IN (0, c.relowner) ORDER BY 1"""


@dataclass
class _Known:
    """What was last read from a server."""

    built_in: "_TypesAndFunctions"  # only a superuser could alter these
    marks: Marks = field(default_factory=dict)
    schema: Schema | None = None  # with every kind of part


def read_schema(session: Session, *, parts: Collection[PartKind] = ()) -> Schema:
    """`parts` are the kinds of part to read as well, for comparing this schema with another."""
    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")  # so that names come qualified
        known = _known_of(session)
        if parts != EVERY_KIND and (parts or not known.schema):
            return _read(session, known, Reuse(), parts)
        marks = read_marks(session)
        schema = _read(session, known, reuse_of(session, known.marks, marks), parts)
        if parts and not _prints_names_unseen(schema):
            known.marks, known.schema = marks, schema
        return schema


def _known_of(session: Session) -> _Known:
    if _Known not in session.of_server:
        built_in = _read_types_and_functions(session, f"t.oid < {FIRST_USER_OID}")
        session.of_server[_Known] = _Known(built_in)
    return cast(_Known, session.of_server[_Known])


def _prints_names_unseen(schema: Schema) -> bool:
    """An array of `regclass` or the like prints the names of objects that it does not depend on."""
    texts = (part.text for part in schema.parts.values() if "::reg" in part.text)
    return any(map(_ARRAY_OF_NAMES.search, texts))


def _read(session: Session, known: _Known, reuse: Reuse, parts: Collection[PartKind]) -> Schema:
    """The order of all that is partly reused is set here, so that it does not depend on that."""
    earlier, lasting, which = known.schema if reuse.lasting else None, reuse.lasting, reuse.which
    relations, routines = _read_relations(session, which), _read_routines(session, which)
    attachments = [Attachment(**row) for row in session.records(_ATTACHMENTS.replace(WHICH, which))]
    if earlier:
        relations |= {oid: each for oid, each in earlier.relations.items() if oid in lasting}
        routines |= {oid: each for oid, each in earlier.routines.items() if oid in lasting}
        attachments += [each for each in earlier.attachments if each.table in lasting]
    built_in = known.built_in
    own = _read_types_and_functions(session, f"t.oid >= {FIRST_USER_OID}")
    uses = session.records(_USES)
    schema = Schema(
        relations={r.oid: r for r in sorted(relations.values(), key=lambda r: (r.schema, r.name))},
        routines={
            r.oid: r
            for r in sorted(routines.values(), key=lambda r: (r.schema, r.name, r.signature))
        },
        types=built_in.types | own.types,
        triggers=[trigger for trigger in _read_triggers(session) if trigger.table in relations],
        attachments=sorted(
            (each for each in attachments if each.table in relations),
            key=lambda each: (each.kind, relations[each.table].qualified, each.name),
        ),
        function_names=built_in.function_names | own.function_names,
        volatile=built_in.volatile | own.volatile,
        aggregates={
            row["oid"]: Aggregate(row["qualified"], row["parts"])
            for row in session.records(_AGGREGATES)
        },
        operators={row["name"]: row["functions"] for row in session.records(_OPERATORS)},
        uses={row["holder"]: row["used"] for row in uses if row["always"]},
        may_use={row["holder"]: row["used"] for row in uses if not row["always"]},
    )
    if parts:
        # The parts of types, schemas and the like are always read.
        owners = lasting & {*relations, *routines, *schema.aggregates}
        kept = earlier.parts.items() if earlier else ()
        found = {name: part for name, part in kept if part.object_id in owners}
        found |= read_parts(session, parts, which)
        schema.parts = {name: found[name] for name in sorted(found)}
        schema.function_defaults = read_function_defaults(session)
    if parts == EVERY_KIND:
        stored = earlier.stored.items() if earlier else ()
        schema.stored = {key: form for key, form in stored if form.owner in lasting}
        schema.stored |= read_stored_forms(session, which)
    return schema


class _TypesAndFunctions(NamedTuple):
    types: dict[int, Type]
    function_names: dict[int, str]
    volatile: set[int]


def _read_types_and_functions(session: Session, which: str) -> _TypesAndFunctions:
    functions = session.records(f"{_FUNCTIONS} WHERE {which}")
    return _TypesAndFunctions(
        {row["oid"]: Type(**row) for row in session.records(f"{_TYPES} WHERE {which}")},
        {row["oid"]: row["proname"] for row in functions},
        {row["oid"] for row in functions if row["provolatile"] == "v"},
    )


def _read_relations(session: Session, which: str) -> dict[int, Relation]:
    relations = {
        row["oid"]: Relation(**row) for row in session.records(_RELATIONS.replace(WHICH, which))
    }
    for row in session.records(_ATTRIBUTES.replace(WHICH, which)):
        if relation := relations.get(row.pop("relation")):
            relation.attributes.append(Attribute(**row))
    for row in session.records(_CONSTRAINTS.replace(WHICH, which)):
        if relation := relations.get(row.pop("relation")):
            relation.constraints.append(Constraint(**row))
    return relations


def _read_routines(session: Session, which: str) -> dict[int, Routine]:
    routines = {}
    for row in session.records(_ROUTINES.replace(WHICH, which)):
        row["arguments"] = [Argument(**argument) for argument in row["arguments"]]
        routines[row["oid"]] = Routine(**row)
    return routines


def _read_triggers(session: Session) -> Iterator[Trigger]:
    for row in session.records(_TRIGGERS):
        row["arguments"] = _trigger_arguments(row["arguments"])
        yield Trigger(**row)


def _trigger_arguments(hexadecimal: str) -> list[str]:
    return bytes.fromhex(hexadecimal).decode(errors="replace").split("\0")[:-1]


def read_table(session: Session, relation: Relation) -> Table:
    ours = (ADMIN, OPERATOR)
    grants = (Grant(**row) for row in session.records(_GRANTS, [str(relation.oid)]))
    default_grantees = session.execute(_DEFAULT_GRANTEES, [str(relation.oid)])
    return Table(
        schema_name=relation.schema,
        name=relation.name,
        owner=None if relation.owner in ours else relation.owner,
        columns=tuple(
            Column(
                name=attribute.name,
                type=attribute.type,
                not_null=attribute.not_null,
                default=attribute.default,
                identity=_IDENTITIES.get(attribute.identity),
                generated=attribute.generated,
            )
            for attribute in relation.attributes
        ),
        row_security=relation.row_security,
        grants=tuple(grant for grant in grants if grant.role not in ours),
        default_grantees=tuple(name for (name,) in default_grantees if name and name not in ours),
    )


def read_publications(session: Session, tables: list[Relation], column: str) -> list[str]:
    """The publications that send this column to subscribers."""
    sent = session.records("SELECT * FROM pg_catalog.pg_publication_tables")
    names = {(table.schema, table.name) for table in tables}
    return sorted(
        {
            row["pubname"]
            for row in sent
            if (row["schemaname"], row["tablename"]) in names
            and column in row.get("attnames", [column])
        }
    )
