"""A rename that has already happened. There is no view, and the patches target the table."""

from rehearsal_pipeline.model.evidence import Evidence
from rehearsal_pipeline.model.plan import Plan
from rehearsal_pipeline.operations.rename_column import plain_rename
from rehearsal_pipeline.sql.names import quote


def plan(evidence: Evidence) -> Plan:
    table = quote(evidence.table.schema_name, evidence.table.name)
    return Plan(
        plain=plain_rename(evidence),
        migration="-- The column has been renamed already, so there is nothing to deploy.\n",
        validate=(
            "-- Raises an error unless the table has the new name.\n"
            f"SELECT {quote(evidence.new_name)} FROM {table} LIMIT 0;\n"
        ),
        rollback="-- Rehearsal did not make this change, and does not undo it.\n",
        dbt_files={},
        limits=(),
        steps=(
            f"Confirm that {evidence.column} was renamed to {evidence.new_name}, and not dropped.",
            "Merge consumers.patch, and run the functions that it adds.",
        ),
    )
