"""The indexes, constraints and triggers that a second column needs to stand in for the first."""

from dataclasses import dataclass, field

from rehearsal_pipeline.impact.delta.conversion import Conversion
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.sandbox.schema import Trigger
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.code.expressions import with_columns
from rehearsal_pipeline.sql.names import fitted, quote
from rehearsal_pipeline.sql.tokens import identifiers, opening, tokenize

_ON_COLUMN = """
    WITH used AS (SELECT classid, objid FROM pg_depend
                  WHERE refclassid = 'pg_class'::regclass AND (refobjid, refobjsubid) = ($1, $2))
    SELECT conname AS name, convalidated AS is_valid, condeferrable AS is_deferrable,
      CASE WHEN contype IN ('p', 'u') AND to_jsonb(k) ->> 'conperiod' = 'true' THEN 'x'
        ELSE contype::text END AS kind,
      contype = 'f' AND confrelid = conrelid AND $2::int2 = ANY (confkey) AS refers_to_column,
      CASE WHEN contype IN ('c', 'f') THEN pg_get_constraintdef(oid)
        ELSE pg_get_indexdef(conindid) END AS definition,
      pg_get_expr(conbin, conrelid) AS expression
    FROM pg_constraint k WHERE conrelid = $1 AND contype IN ('c', 'f', 'p', 'u', 'x')
      AND ('pg_constraint'::regclass, oid) IN (TABLE used)
        AND (contype <> 'f' OR $2::int2 = ANY (conkey))
    UNION ALL
    SELECT relname, true, false, 'i', false, pg_get_indexdef(oid),
      concat_ws(', ', pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid))
    FROM pg_class JOIN pg_index ON indexrelid = oid
    WHERE relkind = 'i' AND ('pg_class'::regclass, oid) IN (TABLE used)
    ORDER BY 1"""


_TUNING = """
    SELECT 'SET STATISTICS ' || nullif(attstattarget, -1),
      'SET (' || array_to_string(attoptions, ', ') || ')',
      CASE WHEN $3 THEN 'SET STORAGE ' || CASE nullif(attstorage, typstorage) WHEN 'p' THEN 'PLAIN'
        WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END END,
      CASE WHEN $3 THEN 'SET COMPRESSION ' || CASE to_jsonb(a) ->> 'attcompression'
        WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END END
    FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid WHERE (attrelid, attnum) = ($1, $2)"""


@dataclass(frozen=True)
class ColumnObject:
    """An index or a constraint that uses the column."""

    name: str
    kind: str  # pg_constraint.contype, or `i` for an index. A key WITHOUT OVERLAPS is an `x`
    refers_to_column: bool  # a foreign key that has the column on both of its sides
    is_valid: bool
    is_deferrable: bool
    definition: str
    expression: str | None


@dataclass
class ColumnCopies:
    """The second column's twins of what the first has, each under its own name."""

    constraints: dict[str, str] = field(default_factory=dict)  # their definitions
    indexes: dict[str, str] = field(default_factory=dict)
    triggers: dict[str, list[str]] = field(default_factory=dict)  # the statements that make each
    settings: list[str] = field(default_factory=list)  # of the column itself, for ALTER COLUMN
    left: list[str] = field(default_factory=list)  # the originals that get no twin


def twin_name(original: str, column: str) -> str:
    return fitted(f"{original}_as_{column}")


def on_column(session: Session, table: int, number: int) -> list[ColumnObject]:
    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")
        return [
            ColumnObject(**row) for row in session.records(_ON_COLUMN, [str(table), str(number)])
        ]


def find_twins(experiment: Experiment, new: str, back: Conversion | None) -> ColumnCopies:
    """PostgreSQL prints each one: the column is changed for a moment, and they are read again."""
    target = experiment.target
    twins = ColumnCopies()
    place = (target.table.oid, target.column.number)
    keeps_meaning = target.conversion is None or target.conversion.is_cast
    with experiment.sandbox.original() as session, session.scratch():
        originals = on_column(session, *place)
        tuning = session.execute(_TUNING, [*map(str, place), str(back is None)])
        twins.settings = [setting for setting in tuning[0] if setting]
        if target.conversion:
            for statement in script.split(experiment.script_with_drops):
                session.attempt(statement.text)
        session.execute(target.altering(f"RENAME {quote(target.old)} TO {quote(new)}"))
        changed = {found.name: found for found in on_column(session, *place)}
    for original in originals:
        name = twin_name(original.name, new)
        now = changed.get(original.name)
        if original.kind == "c" and back and not (now and keeps_meaning):
            condition = with_columns(
                original.expression or "",
                lambda n: back.of(quote(new)) if n == target.old else quote(n),
            )
            state = (
                " NOT ENFORCED" if original.definition.endswith("NOT ENFORCED") else " NOT VALID"
            )
            twins.constraints[name] = f"CHECK ({condition}){'' if original.is_valid else state}"
        elif not now or not _can_have_twin(now, new, keeps_meaning=keeps_meaning):
            twins.left.append(original.name)
        elif now.kind in ("c", "f"):
            twins.constraints[name] = now.definition
        else:
            twins.indexes[name] = _named(now.definition, name)
    for trigger in experiment.schema.triggers:
        if trigger.table == place[0] and place[1] in trigger.columns and trigger.enabled:
            name = twin_name(trigger.name, new)
            twins.triggers[name] = [_on_update_of(trigger, name, new)]
            if mode := {"A": "ALWAYS", "R": "REPLICA"}.get(trigger.mode):
                twins.triggers[name].append(target.altering(f"ENABLE {mode} TRIGGER {quote(name)}"))
    return twins


def _can_have_twin(changed: ColumnObject, new: str, *, keeps_meaning: bool) -> bool:
    # No index that is built concurrently can stand for an exclusion constraint or a deferrable key.
    if changed.kind == "x" or (changed.is_deferrable and changed.kind != "f"):
        return False
    if changed.refers_to_column and "period" in opening(changed.definition, 99):
        return False  # for want of that key
    depends_on_meaning = changed.kind == "f" or new in identifiers(changed.expression or "")
    return keeps_meaning or not depends_on_meaning


def _named(definition: str, name: str) -> str:
    tokens = tokenize(definition)
    at = next(index for index, token in enumerate(tokens) if token.key == "index")
    return f"{definition[: tokens[at].end]} {quote(name)}{definition[tokens[at + 1].end :]}"


def _on_update_of(trigger: Trigger, name: str, column: str) -> str:
    """A write that names only the new column does not fire a trigger on UPDATE OF the old."""
    tokens = tokenize(trigger.definition)
    head = next(token for token in tokens if token.key == "trigger")
    table = next(token for token in tokens if token.key == "on")
    return (
        f"{trigger.definition[: head.end]} {quote(name)} {trigger.timing} UPDATE OF "
        f"{quote(column)} {trigger.definition[table.start :]}"
    )
