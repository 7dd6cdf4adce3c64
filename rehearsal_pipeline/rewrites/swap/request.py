"""The plain script that a request with `strategy: swap` stands for. Its safe form is the swap."""

from collections.abc import Iterator
from dataclasses import dataclass

from rehearsal_pipeline.impact.delta.conversion import Conversion, find_conversion
from rehearsal_pipeline.impact.delta.dependents import dependents
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.rewrites.swap.access import without_default_grants
from rehearsal_pipeline.rewrites.swap.shadow import INTEGERS
from rehearsal_pipeline.rewrites.swap.type_names import qualifying
from rehearsal_pipeline.sandbox.pg_dump import dump_statements
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import OPERATOR, Session
from rehearsal_pipeline.sql.files.migration_file import headline
from rehearsal_pipeline.sql.names import spell
from rehearsal_pipeline.sql.sqlstates import CONSTRAINT_VIOLATION_CLASS, DATA_EXCEPTION_CLASS
from rehearsal_pipeline.sql.tokens import source_of, tokenize

_REFERRING = """SELECT coalesce(pg_partition_root(conrelid), conrelid)::oid, own.attname,
      format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname)
    FROM pg_constraint, unnest(conkey, confkey) k(own, other), pg_attribute own, pg_attribute other
    WHERE contype = 'f' AND conparentid = 0 AND confrelid = ANY ($1::oid[])
      AND (own.attrelid, own.attnum) = (conrelid, k.own)
      AND (other.attrelid, other.attnum) = (confrelid, k.other) AND other.attname = $2 ORDER BY 3"""
# An identity's own sequence follows its column by itself.
_SEQUENCES = """SELECT DISTINCT seqrelid::regclass::text, seqtypid::regtype
    FROM pg_sequence, pg_depend
    WHERE (classid, objid, refobjid, refobjsubid, deptype)
        = ('pg_class'::regclass, seqrelid, $1, $2, 'a')
      OR (classid, refobjid) = ('pg_attrdef'::regclass, seqrelid)
        AND objid = (SELECT oid FROM pg_attrdef WHERE (adrelid, adnum) = ($1, $2)) ORDER BY 1"""
_CANNOT_BE_MADE_AGAIN = {"materialized view": "fill", "table column": "compute"}


@dataclass
class _Script:
    session: Session
    statements: list[str]

    def run(self, *statements: str) -> None:
        for sql in statements:
            if failure := self.session.run(sql).failure:
                of_rows = (DATA_EXCEPTION_CLASS, CONSTRAINT_VIOLATION_CLASS)
                why = failure.condition if failure.sqlstate.startswith(of_rows) else failure.message
                raise InvalidRequest(f"PostgreSQL refuses `{headline(sql)}`: {why}.")
            self.statements.append(sql)


def plain_script(
    sandbox: Sandbox, schema_name: str, table: str, column: str, to: str, using: str | None
) -> str:
    """One transaction. Raises InvalidRequest.

    It changes the column, those that refer to it and their sequences. What is in the way is
    dropped, and made again as pg_dump prints it.
    """
    schema = sandbox.schema
    tables = (each for each in schema.relations.values() if each.is_table)
    relation = next((t for t in tables if (t.schema, t.name) == (schema_name, table)), None)
    if not (relation and relation.attribute(column)):
        raise InvalidRequest(f"There is no column {schema_name}.{table}.{column}.")
    with sandbox.brief_copy() as session:
        first = find_conversion(session, schema, relation, column, to, using)
        conversions, keys = _with_those_that_refer(sandbox, session, first)
        script, dump = _Script(session, []), dump_statements(sandbox, session)
        script.run(*dict.fromkeys([*_in_the_way(sandbox, session, conversions), *keys]))
        left = set(dump_statements(sandbox, session)) if script.statements else set(dump)
        for conversion in conversions:
            script.run(*_retyping(session, conversion))
        script.run(*_making_again(session, [sql for sql in dump if sql not in left]))
    return "".join(f"{sql};\n" for sql in ("BEGIN", *script.statements, "COMMIT"))


def _with_those_that_refer(
    sandbox: Sandbox, session: Session, first: Conversion
) -> tuple[list[Conversion], list[str]]:
    """And the statements that drop the keys which cannot hold while only one side has changed."""
    schema, conversions, keys = sandbox.schema, [first], []
    for parent in conversions:
        family = "{" + ",".join(map(str, schema.descendants(parent.table.oid))) + "}"
        with qualifying(session):
            referring = session.execute(_REFERRING, [family, parent.column.name])
        for oid, name, dropping in referring:
            assert oid and name and dropping
            table = schema.relations[int(oid)]
            if first.other_columns:
                raise InvalidRequest(
                    f"`using` reads other columns, so it cannot convert {table.qualified}.{name}, "
                    "which refers to the column."
                )
            if not (first.is_implied and {first.type, first.column.type} <= {*INTEGERS}):
                keys.append(dropping)
            if any((each.table.oid, each.column.name) == (table.oid, name) for each in conversions):
                continue
            using = None if first.is_implied else first.unstored(spell(name))
            own = find_conversion(session, schema, table, name, first.type + first.collate, using)
            conversions.append(own)
    others = (
        c for c in conversions[1:] if not (c.is_implied and c.column.typed == c.type + c.collate)
    )
    return [first, *others], keys


def _in_the_way(sandbox: Sandbox, session: Session, conversions: list[Conversion]) -> Iterator[str]:
    for conversion in conversions:
        family = sandbox.schema.descendants(conversion.table.oid)
        for found in dependents(session, family, conversion.column.name, carried=False):
            if work := _CANNOT_BE_MADE_AGAIN.get(found.kind):
                raise InvalidRequest(
                    f"{found.identity} depends on {conversion.column.name}, and a swap is too "
                    f"short to {work} it again. Drop it first, and make it again afterwards."
                )
            yield found.drop


def _retyping(session: Session, conversion: Conversion) -> list[str]:
    table, column = conversion.table, conversion.column
    altering = f"ALTER TABLE {spell(table.schema, table.name)} ALTER COLUMN {spell(column.name)}"
    using = "" if conversion.is_implied else f" USING {conversion.using}"
    statements = [f"{altering} TYPE {conversion.type}{conversion.collate}{using}"]
    # PostgreSQL does not put the default through USING.
    if column.default and using and conversion.default not in (None, column.default):
        default = f"{altering} SET DEFAULT {conversion.default}"
        statements = [f"{altering} DROP DEFAULT", *statements, default]
    with qualifying(session):
        sequences = session.execute(_SEQUENCES, [str(table.oid), str(column.number)])
    narrower = INTEGERS[: INTEGERS.index(conversion.type)] if conversion.type in INTEGERS else ()
    return statements + [
        f"ALTER SEQUENCE {name} AS {conversion.type}" for name, was in sequences if was in narrower
    ]


def _making_again(session: Session, dumped: list[str]) -> Iterator[str]:
    """pg_dump first creates a view of NULLs where the real one has to wait for a primary key."""
    replacing = "CREATE OR REPLACE VIEW "
    whole = [
        sql.replace(replacing, "CREATE VIEW ", 1) for sql in dumped if sql.startswith(replacing)
    ]
    real = {_view_in(sql): sql for sql in whole}
    for sql in dumped:
        if sql.startswith(replacing) or sql.endswith(f"OWNER TO {OPERATOR}"):
            continue
        view = _view_in(sql)
        yield real.get(view, sql)
        yield from without_default_grants(session, view) if view else ()


def _view_in(sql: str) -> str | None:
    return source_of(sql, tokenize(sql)[2:5]) if sql.startswith("CREATE VIEW ") else None
