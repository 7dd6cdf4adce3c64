"""`rehearsal check`."""

import atexit
import gc
from pathlib import Path
from typing import Annotated, Any

import typer

from rehearsal_pipeline.cli.output import AsJson, Verbose
from rehearsal_pipeline.model.errors import InvalidInput

Change = Annotated[
    str,
    typer.Argument(
        metavar="REQUEST", help="A migration's .sql file or its text, or a .yaml or .json request."
    ),
]
CatalogOption = Annotated[
    str | None, typer.Option(help="DataHub: a URL, a file, a folder, mcp+URL or mcp:COMMAND.")
]
ToolName = Annotated[
    str | None, typer.Option("--tool", help="The migration tool, if the files do not show it.")
]


def located(given: str) -> str:
    """A flag's path starts from the current folder, and a setting's from its file's."""
    from rehearsal_pipeline.postgres.source import is_dsn

    return given if given == "-" or is_dsn(given) else str(Path(given).absolute())


def located_catalog(given: str) -> str:
    from rehearsal_pipeline.workspace.settings import is_mcp

    return given if is_mcp(given) else located(given)


def check(
    change: Annotated[
        str | None,
        typer.Argument(
            metavar="[REQUEST]",
            help="A folder of migrations, a .sql file or its text, or a .yaml or .json request. "
            "[default: the setting `migrations`]",
        ),
    ] = None,
    first: Annotated[
        str | None, typer.Option("--from", help="In a folder: this migration and all later ones.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(help="In a folder: what is new since this git revision.")
    ] = None,
    tool: ToolName = None,
    down: Annotated[Path | None, typer.Option(help="The migration's down script.")] = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Replace a migration that stalls with its safe form.")
    ] = False,
    source: Annotated[
        list[str] | None,
        typer.Option(help="A URL, a dump, a folder of migrations, or - for stdin. Repeatable."),
    ] = None,
    catalog: CatalogOption = None,
    dataset: Annotated[str | None, typer.Option(help="The table's URN, if several fit.")] = None,
    queries: Annotated[
        list[Path] | None,
        typer.Option(help="SQL files, source code or server logs, or a folder. Repeatable."),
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
    sarif: Annotated[
        Path | None, typer.Option(help="Also write the findings here, as SARIF.")
    ] = None,
    annotate: Annotated[
        bool, typer.Option("--annotate", help="Also print GitHub's workflow annotations.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Preview the proof of migrations or of a change, without approval or write-back."""
    gc.set_threshold(50_000, 20, 100)  # modules, trees and findings are many, and all stay
    atexit.register(gc.freeze)  # or Python spends seconds on them before it exits
    from rehearsal_pipeline.cli.check_output import Output
    from rehearsal_pipeline.pipeline.history.route import Asked, check_asked
    from rehearsal_pipeline.sandbox.pool import reusing_servers
    from rehearsal_pipeline.workspace.out_folder import clear_exports

    if as_json and markdown:
        raise InvalidInput("Give --json or --markdown, not both.")
    if out:  # first, so that a run that fails leaves no earlier result looking current
        clear_exports(out)
    if sarif:
        sarif.unlink(missing_ok=True)
    flags: dict[str, Any] = {
        "source": tuple(map(located, source)) if source else None,
        "catalog": catalog and located_catalog(catalog),  # an empty one turns the setting off
        "dataset": dataset,
        "queries": tuple(str(path.absolute()) for path in queries) if queries else None,
        "dbt": str(dbt.absolute()) if dbt else None,
        "pg_version": pg_version,
        "sample_rows": sample_rows,
        "count_values_in": tuple(count_values_in) if count_values_in else None,
        "role": role,
        "tool": tool,
        "policy": str(policy.absolute()) if policy else None,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    output = Output(out, as_json, markdown, verbose, sarif, annotate)
    with reusing_servers() as servers:
        result = check_asked(Asked(change, first, since, down, fix), given)
        servers.wind_down()
        verdict = output.present(result)
    raise typer.Exit(0 if verdict == "verified" else 1)
