"""Supabase: `supabase/migrations/1_name.sql`, each as one pipeline."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.batches import begins, ends
from rehearsal_pipeline.migration_tools.drafts import Draft, Texts
from rehearsal_pipeline.migration_tools.tool import Fit, Migration, Tool
from rehearsal_pipeline.model.sending import ONE_BY_ONE, Batch, Batches
from rehearsal_pipeline.sql.script import Statement, split
from rehearsal_pipeline.sql.tokens import opening

_OPT_OUT = "-- pg-delta: transaction=false"  # only as the first line
# Supabase's own list, which lacks DETACH PARTITION CONCURRENTLY.
_SENT_ALONE = re.compile(
    r"(create( unique)?|drop) index concurrently|reindex .*\bconcurrently|vacuum|alter system"
    r"|cluster"
)


class Supabase(Tool):
    name, title = "supabase", "Supabase"
    pattern = r"\d+_.*\.sql"
    version_table = "schema_migrations"
    version_schema = "supabase_migrations"
    platform = "supabase"
    exact_lines = _OPT_OUT

    def fit(self, path: Path, text: str) -> Fit:
        is_ours = path.absolute().parent.parts[-2:] == ("supabase", "migrations")
        return Fit.MARKED if is_ours else Fit.NONE

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        """Later releases send a file with its own BEGIN or COMMIT one statement at a time."""
        has_own = any(begins(statement) or ends(statement) for statement in split(text))
        for each in super().read(path, text):
            one_by_one = replace(each.up, batches=ONE_BY_ONE)
            yield replace(each, up=one_by_one, or_batches=each.up.batches) if has_own else each

    def version_of(self, path: Path) -> str:
        return re.split(r"\D", path.name, maxsplit=1)[0]  # with its leading zeros

    def order_of(self, path: Path) -> tuple[Any, ...]:
        return (path.name,)

    def batches(self, text: str, *, is_up: bool) -> Batches:
        """It ends the pipeline before a statement that cannot be in a transaction."""
        if text.partition("\n")[0] == _OPT_OUT:
            return ONE_BY_ONE
        pairs = pairwise(split(text))
        lines = sorted({1, *(pair[1].line for pair in pairs if any(map(_is_sent_alone, pair)))})
        return tuple(Batch(line=line, protocol="pipeline") for line in lines)

    def write(self, draft: Draft, was: Migration) -> Texts:
        """A statement that needs the marker is alone in its file, for releases that lack it."""
        return {draft.path: ("" if draft.up.in_transaction else f"{_OPT_OUT}\n") + draft.up.text}


def _is_sent_alone(statement: Statement) -> bool:
    return bool(_SENT_ALONE.match(" ".join(opening(statement.text, 16))))
