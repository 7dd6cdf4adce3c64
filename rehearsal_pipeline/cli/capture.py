"""`rehearsal capture`."""

from pathlib import Path
from typing import Annotated

import typer

from rehearsal_pipeline.cli.check import located
from rehearsal_pipeline.cli.output import tell


def capture(
    command: Annotated[
        list[str],
        typer.Argument(metavar="-- COMMAND...", help="It gets DATABASE_URL and the PG* variables."),
    ],
    out: Annotated[
        Path, typer.Option(help="The folder for migration.sql, queries.sql and after.sql.")
    ],
    source: Annotated[
        list[str] | None,
        typer.Option(help="What to start from, such as an earlier after.sql. Repeatable."),
    ] = None,
    pg_version: Annotated[
        int | None,
        typer.Option(min=13, max=18, help="For no source, or one that names no version."),
    ] = None,
) -> None:
    """Run your migration tool or your tests against a sandbox, and write down their SQL."""
    from rehearsal_pipeline.capture import files, run
    from rehearsal_pipeline.workspace.settings import config_file, load_settings

    settings = load_settings(config_file())
    # The setting `source` is what `check` starts from, which is often what this is to write.
    given = {"source": tuple(map(located, source or ()))}
    settings = settings.model_copy(update=given | {"pg_version": pg_version or settings.pg_version})
    captured = run.capture(command, settings, out)
    for remark in captured.remarks:
        tell(remark, error=True)
    tell(f"Wrote {out / files.MIGRATION} (transactions: {captured.transactions:,})")
    tell(f"Wrote {out / files.QUERIES} (statements: {captured.queries:,})")
    tell(f"Wrote {out / files.AFTER}")
