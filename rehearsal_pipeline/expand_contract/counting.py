"""A read-only script that counts the values which a conversion would refuse or alter."""

from rehearsal_pipeline.expand_contract.scripts import differ
from rehearsal_pipeline.impact.delta.conversion import Conversion
from rehearsal_pipeline.model.snapshot import ValueCounts
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.names import literal, quote


def counting_script(session: Session, schema: Schema, conversion: Conversion) -> str:
    source_type = conversion.column.type if conversion.is_cast else conversion.result_type
    cast_back = session.describe(f"SELECT NULL::{conversion.type}::{source_type}")
    if cast_back.failure:
        return _script(conversion, numeric=False, reversible=False)
    is_numeric = schema.types[cast_back.types[0]].category == "N"
    return _script(conversion, numeric=is_numeric, reversible=True)


def _script(conversion: Conversion, *, numeric: bool, reversible: bool) -> str:
    """`reversible`: a stored value can be cast to the type that it came from.

    One aggregate settles a clean column. Otherwise each row is tried as ALTER TABLE would store it.
    """
    table = conversion.table.quoted
    column = conversion.column
    name = f"r.{quote(column.name)}"
    # What `using` computes is meant. Only what storing it then takes away is a loss.
    if conversion.is_cast:
        meant, kind = name, column.type
    else:
        meant, kind = conversion.unstored(row="r."), conversion.result_type

    def loses(stored: str) -> str:
        back = f"CAST({stored} AS {kind})"
        altered = f"{back} IS DISTINCT FROM ({meant})" if numeric else differ(back, meant)
        becomes_null = f"({name} IS NOT NULL AND {stored} IS NULL)"
        return f"{becomes_null} OR {altered}" if reversible else becomes_null

    refuses_null = column.has_no_nulls
    columns = ", ".join(map(quote, sorted({column.name, *conversion.other_columns})))
    body = f"""\
    SELECT count({quote(column.name)}) INTO rehearsal_values FROM {table};
    BEGIN
        SELECT count(*) INTO rehearsal_suspects FROM {table} r
          WHERE {loses(conversion.of(row="r."))};
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR raise_exception THEN
        rehearsal_suspects := 1;
    END;
    FOR r IN SELECT {columns} FROM {table} WHERE rehearsal_suspects > 0 LOOP
        BEGIN
          DECLARE rehearsal_stored {conversion.type} := {conversion.unstored(row="r.")};
          BEGIN
            IF rehearsal_stored IS NULL AND {refuses_null} THEN RAISE not_null_violation; END IF;
            IF {loses("rehearsal_stored")} THEN rehearsal_lossy := rehearsal_lossy + 1; END IF;
          END;
        EXCEPTION WHEN data_exception OR integrity_constraint_violation OR raise_exception THEN
            rehearsal_failing := rehearsal_failing + 1;
        END;
    END LOOP;
    PERFORM set_config({literal(ValueCounts.SETTING)},
      concat_ws(' ', rehearsal_values, rehearsal_failing, rehearsal_lossy), true);"""
    counters = (
        f"    rehearsal_{name} bigint := 0;" for name in ("values", "suspects", "failing", "lossy")
    )
    return block(body, "\n".join(["    r record;", *counters])) + ";"
