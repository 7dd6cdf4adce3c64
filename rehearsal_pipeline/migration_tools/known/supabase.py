"""Supabase: `supabase/migrations/1_name.sql`, each as one pipeline."""

import re
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.tool import Fit, Tool
from rehearsal_pipeline.model.sending import Batch, Batches
from rehearsal_pipeline.sql.files.sending import refuses_transactions
from rehearsal_pipeline.sql.script import split


class Supabase(Tool):
    name, title = "supabase", "Supabase"
    pattern = r"\d+_.*\.sql"
    version_table = "schema_migrations"
    version_schema = "supabase_migrations"
    platform = "supabase"

    def fit(self, path: Path, text: str) -> Fit:
        is_ours = path.absolute().parent.parts[-2:] == ("supabase", "migrations")
        return Fit.MARKED if is_ours else Fit.NONE

    def version_of(self, path: Path) -> str:
        return re.split(r"\D", path.name, maxsplit=1)[0]  # with its leading zeros

    def order_of(self, path: Path) -> tuple[Any, ...]:
        return (path.name,)

    def batches(self, text: str, *, is_up: bool) -> Batches:
        """It ends the pipeline before a statement that cannot be in a transaction."""
        alone = (statement for statement in split(text) if refuses_transactions(statement.text))
        lines = sorted({1, *(statement.line for statement in alone)})
        return tuple(Batch(line=line, protocol="pipeline") for line in lines)
