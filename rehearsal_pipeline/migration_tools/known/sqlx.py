"""sqlx: `1_name.sql` or `1_name.up.sql`, sent as one query in a transaction."""

import re
from pathlib import Path

from rehearsal_pipeline.migration_tools.drafts import Body
from rehearsal_pipeline.migration_tools.known.golang_migrate import GolangMigrate
from rehearsal_pipeline.migration_tools.tool import Fit, Migration
from rehearsal_pipeline.model.sending import AS_ONE_QUERY, AS_ONE_QUERY_IN_TRANSACTION, Batches

_OPT_OUT = "-- no-transaction"  # only as the very start of a file


class Sqlx(GolangMigrate):
    """It names and pairs its files as golang-migrate does."""

    name, title = "sqlx", "sqlx"
    pattern = r"\d+_.*(?<!\.down)\.sql"
    manifest = ("Cargo.toml", r"\bsqlx\b")
    version_table = "_sqlx_migrations"
    version_columns = "version bigint PRIMARY KEY, description text, success boolean"
    versions_query = "SELECT version::text FROM {table} WHERE success"
    has_checksums = True
    also_suits = (GolangMigrate.name,)

    def fit(self, path: Path, text: str) -> Fit:
        if not re.fullmatch(self.pattern, path.name):
            return Fit.NONE
        if text.startswith(_OPT_OUT):
            return Fit.MARKED
        return Fit.NAMED if path.name.endswith(".up.sql") else Fit.POSSIBLE

    def batches(self, text: str, *, is_up: bool) -> Batches:
        return AS_ONE_QUERY if text.startswith(_OPT_OUT) else AS_ONE_QUERY_IN_TRANSACTION

    def _text(self, body: Body) -> str:
        return body.text if body.in_transaction else f"{_OPT_OUT}\n{body.text}"

    def has_run(self, migration: Migration, versions: set[str]) -> bool:
        return migration.version in versions
