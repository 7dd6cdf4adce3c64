"""`rehearsal check`."""

import atexit
import gc
from pathlib import Path
from typing import Annotated, Any

import typer

from rehearsal_pipeline.cli.output import AsJson, Verbose, exit_by_verdict, present_check
from rehearsal_pipeline.model.errors import InvalidInput

Change = Annotated[
    str,
    typer.Argument(
        metavar="REQUEST", help="A migration's .sql file or its text, or a .yaml or .json request."
    ),
]


def located(given: str) -> str:
    """A flag's path starts from the current folder, and a setting's from its file's."""
    from rehearsal_pipeline.postgres.source import is_dsn

    return given if given == "-" or is_dsn(given) else str(Path(given).absolute())


def check(
    change: Change,
    down: Annotated[Path | None, typer.Option(help="The migration's down script.")] = None,
    source: Annotated[
        list[str] | None, typer.Option(help="A DSN or a SQL file, such as a dump. Repeatable.")
    ] = None,
    catalog: Annotated[str | None, typer.Option(help="DataHub: a URL, a file or a folder.")] = None,
    dataset: Annotated[str | None, typer.Option(help="The table's URN, if several fit.")] = None,
    queries: Annotated[
        list[Path] | None, typer.Option(help="A .sql file or a folder of them. Repeatable.")
    ] = None,
    dbt: Annotated[Path | None, typer.Option(help="The folder of a dbt project.")] = None,
    pg_version: Annotated[
        int | None,
        typer.Option(min=13, max=18, help="For a source that names no version, or one before 13."),
    ] = None,
    sample_rows: Annotated[
        int | None,
        typer.Option(min=0, max=10_000, help="Read this many rows a table from the DSN."),
    ] = None,
    count_values_in: Annotated[
        list[str] | None,
        typer.Option(
            help="A table of the DSN in which to count the rows that are refused or lost."
        ),
    ] = None,
    role: Annotated[str | None, typer.Option(help="The role that the queries run as.")] = None,
    policy: Annotated[Path | None, typer.Option(help="A policy pack.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the artifacts and report here.")] = None,
    as_json: AsJson = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print a summary for a pull request.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Preview the proof of a change or a migration file, without approval or write-back."""
    from rehearsal_pipeline.model.files import read_text
    from rehearsal_pipeline.pipeline.check import check_change
    from rehearsal_pipeline.stages.request.parse import MAX_MIGRATION_BYTES
    from rehearsal_pipeline.workspace.out_folder import clear_exports, export
    from rehearsal_pipeline.workspace.settings import config_file, load_settings

    gc.set_threshold(50_000, 20, 100)  # trees and findings are many, and have no cycles
    atexit.register(gc.freeze)  # or Python spends seconds on them before it exits
    if as_json and markdown:
        raise InvalidInput("Give --json or --markdown, not both.")
    if out:  # first, so that a run that fails leaves no earlier result looking current
        clear_exports(out)
    flags: dict[str, Any] = {
        "source": tuple(map(located, source)) if source else None,
        "catalog": located(catalog) if catalog else catalog,  # an empty one turns the setting off
        "dataset": dataset,
        "queries": tuple(str(path.absolute()) for path in queries) if queries else None,
        "dbt": str(dbt.absolute()) if dbt else None,
        "pg_version": pg_version,
        "sample_rows": sample_rows,
        "count_values_in": tuple(count_values_in) if count_values_in else None,
        "role": role,
        "policy": str(policy.absolute()) if policy else None,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    settings = load_settings(config_file()).model_copy(update=given)
    proof = check_change(change, settings, read_text(down, MAX_MIGRATION_BYTES) if down else None)
    if out:
        export(proof, out)
    present_check(proof, out, as_json=as_json, markdown=markdown, verbose=verbose)
    exit_by_verdict(proof)
