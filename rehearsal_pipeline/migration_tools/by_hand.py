"""Migrations whose steps cannot be written as files: their tool is code, or has one transaction."""

import re

from rehearsal_pipeline.migration_tools.psql import FIRST_LINE, Psql
from rehearsal_pipeline.migration_tools.single_file import MigrationFile
from rehearsal_pipeline.model.message import Message, message

# What each prints of a migration, without running it.
_PRINTED = {
    "Alembic": re.compile(
        r"(?m)^-- Running upgrade .*->|^(UPDATE|INSERT INTO) \S*alembic_version "
    ),
    "Django": re.compile(r"\A(BEGIN;\n--\n-- .+|--\n-- (Raw SQL|Add|Alter|Create) .+)\n--\n"),
}
_IN_A_CAPTURE = {
    "Alembic": re.compile(r"\balembic_version\b"),
    "Django": re.compile(r"\bdjango_migrations\b"),
    "Rails": re.compile(r'\bar_internal_metadata\b|"schema_migrations" \("version"\)'),
}


def by_hand(file: MigrationFile) -> Message | None:
    """How to put the steps into its tool. None, if `--fix` can do that."""
    if file.tool and not isinstance(file.tool, Psql):
        return message("by_hand", tool=file.tool.title) if file.tool.has_one_transaction() else None
    text = file.migration.up.text
    is_captured = text.startswith(FIRST_LINE)
    signs = _IN_A_CAPTURE if is_captured else _PRINTED
    tool = next((name for name, sign in signs.items() if sign.search(text)), None)
    return message("by_hand", tool=tool) if tool or is_captured else None
