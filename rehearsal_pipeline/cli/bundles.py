"""`rehearsal export`. `verify` and `replay` take what it writes."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rehearsal_pipeline.cli.output import AsJson, ChangeId, print_json, tell

_ROWS = {
    "none": "The proof used no rows of yours.",
    "withheld": "Your rows are withheld. If a replay needs them, export it with --with-rows.",
    "included": "The bundle contains rows that you supplied or sampled.",
}


def export(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The bundle to write.")],
    change: ChangeId = None,
    with_rows: Annotated[
        bool, typer.Option("--with-rows", help="Add the rows that were supplied or sampled.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a change as one file, which another machine can verify and replay."""
    from rehearsal_pipeline.audit import bundle_export
    from rehearsal_pipeline.workspace.workspace import Workspace

    workspace = Workspace.open()
    done = bundle_export.export(workspace, workspace.find(change), out, with_rows=with_rows)
    if done.dbt_env:
        tell(
            f"warning: The bundle contains the values of dbt_env: {', '.join(done.dbt_env)}.",
            error=True,
        )
    if as_json:
        print_json(asdict(done))
    else:
        tell(f"Wrote {' and '.join(done.changes)} to {done.file}, whose digest is {done.digest}")
        tell(_ROWS[done.rows])
