"""Give a shadow all that the column has once the script as written has changed its type."""

from dataclasses import dataclass, field
from typing import Any

from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.rewrites.made import Table
from rehearsal_pipeline.rewrites.swap.access import column_grants, relation_grants
from rehearsal_pipeline.rewrites.swap.shadow import Shadow
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.names import derived_name, literal, spell

_STORAGE = {"p": "PLAIN", "e": "EXTERNAL", "m": "MAIN", "x": "EXTENDED"}
_COMPRESSION = {"p": "pglz", "l": "lz4"}
_COLUMN = """SELECT attnum AS number, attnotnull AS is_required, attidentity::text AS identity,
      pg_get_expr(adbin, adrelid) AS default, col_description(attrelid, attnum) AS comment,
      nullif(attstattarget, -1) AS target, nullif(attstorage, typstorage)::text AS storage,
      to_jsonb(a) ->> 'attcompression' AS compression, array_to_string(attoptions, ', ') AS options,
      conname AS rule, pg_get_constraintdef(k.oid) AS rule_definition,
      convalidated IS NOT FALSE AS is_valid,
      obj_description(k.oid, 'pg_constraint') AS rule_comment,
      (SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = attrelid LIMIT 1) AS parent
    FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    LEFT JOIN pg_constraint k ON conrelid = attrelid AND contype = 'n' AND conkey[1] = attnum
    WHERE attrelid = $1 AND attname = $2"""
_SEQUENCES = """SELECT seqrelid::regclass::text AS name, deptype = 'i' AS is_identity,
      format('START WITH %s INCREMENT BY %s MINVALUE %s MAXVALUE %s CACHE %s%s', seqstart,
        seqincrement, seqmin, seqmax, seqcache, CASE WHEN seqcycle THEN ' CYCLE' END) AS options,
      obj_description(seqrelid, 'pg_class') AS comment
    FROM pg_sequence JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = seqrelid
    WHERE refclassid = classid AND (refobjid, refobjsubid) = ($1, $2) ORDER BY 1"""


@dataclass
class Properties:
    """Statements, by when they run."""

    at_once: list[str] = field(default_factory=list)  # when the shadow is added
    checks: list[tuple[Table, str]] = field(default_factory=list)  # that it has no NULL
    before_drop: list[str] = field(default_factory=list)
    after_rename: list[str] = field(default_factory=list)


def properties_of(session: Session, shadow: Shadow) -> Properties:
    """The session has run the change as written, and prints qualified names."""
    found = Properties()
    rows = {t.oid: session.records(_COLUMN, [str(t.oid), shadow.column])[0] for t in shadow.family}
    for table in reversed(shadow.family):  # a partition's own NOT NULL comes before its parent's
        _not_null(found, shadow, table, rows[table.oid], rows.get(rows[table.oid]["parent"]))
    for table in shadow.family:
        row, column = rows[table.oid], spell(shadow.column)
        altering = f"ALTER TABLE ONLY {table.sql} ALTER COLUMN"
        settings = (
            row["target"] is not None and f"STATISTICS {row['target']}",
            row["storage"] and f"STORAGE {_STORAGE[row['storage']]}",
            row["compression"] and f"COMPRESSION {_COMPRESSION[row['compression']]}",
            row["options"] and f"({row['options']})",
        )
        found.at_once += [
            f"{altering} {spell(shadow.name)} SET {each}" for each in settings if each
        ]
        # Without them, a role that may read every column could no longer `SELECT *`.
        found.at_once += column_grants(session, table.sql, shadow.column, shadow.name)
        if row["default"]:
            found.after_rename.append(f"{altering} {column} SET DEFAULT {row['default']}")
        found.after_rename += commenting(f"COLUMN {table.sql}.{column}", row["comment"])
        if row["rule"]:
            rule = f"CONSTRAINT {spell(row['rule'])} ON {table.sql}"
            found.after_rename += commenting(rule, row["rule_comment"])
        for sequence in session.records(_SEQUENCES, [str(table.oid), str(row["number"])]):
            if sequence["is_identity"]:
                _identity(found, session, f"{table.sql} ALTER COLUMN {column}", row, sequence)
            else:
                owner = f"{table.sql}.{spell(shadow.name)}"
                found.before_drop.append(f"ALTER SEQUENCE {sequence['name']} OWNED BY {owner}")
    return found


def commenting(subject: str, text: str | None) -> list[str]:
    return [f"COMMENT ON {subject} IS {literal(text)}"] if text else []


def _not_null(
    found: Properties,
    shadow: Shadow,
    table: Table,
    row: dict[str, Any],
    parent: dict[str, Any] | None,
) -> None:
    if not row["is_required"]:
        return
    is_inherited = bool(parent and parent["is_required"])
    altering = f"ALTER TABLE {table.sql}"
    if row["rule"] and not (parent and parent["rule"] == row["rule"]):  # from PostgreSQL 18
        adding = f"ADD CONSTRAINT {spell(row['rule'])} {row['rule_definition']}"
        found.after_rename.append(f"{altering} {adding}")
    elif not is_inherited:
        found.after_rename.append(f"{altering} ALTER COLUMN {spell(shadow.column)} SET NOT NULL")
    if row["is_valid"] and not is_inherited:
        found.checks.append((table, derived_name(shadow.column, "is_filled")))


def _identity(
    found: Properties, session: Session, column: str, row: dict[str, Any], sequence: dict[str, Any]
) -> None:
    """Its sequence goes with the old column, so a new one goes on from where that stood."""
    name = sequence["name"]
    kept = literal(f"rehearsal.position_{digest_of(name.encode())[-12:]}")
    when = "ALWAYS" if row["identity"] == "a" else "BY DEFAULT"
    found.before_drop += [
        f"ALTER SEQUENCE {name} CACHE 1",  # for its lock: nobody draws a number from here on
        block(f"PERFORM set_config({kept}, last_value || ' ' || is_called, true) FROM {name};"),
    ]
    position = f"split_part(current_setting({kept}), ' ', 1)::bigint"
    is_called = f"split_part(current_setting({kept}), ' ', 2)::boolean"
    found.after_rename += [
        f"ALTER TABLE {column} ADD GENERATED {when} AS IDENTITY\n"
        f"    (SEQUENCE NAME {name} {sequence['options']})",
        block(f"PERFORM setval({literal(name)}, {position},\n    {is_called});"),
        *relation_grants(session, name),
        *commenting(f"SEQUENCE {name}", sequence["comment"]),
    ]
