"""`rehearsal ledger`: questions about every change at once."""

from typing import Annotated

import typer

from rehearsal_pipeline.cli.output import AsJson, print_json, tell
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput


def ledger(
    sql: Annotated[str | None, typer.Argument(help="A SELECT, in DuckDB's dialect.")] = None,
    awaiting: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What awaits this signer's name, or this owner's id."),
    ] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="The changes to this table.")
    ] = None,
    approvals: Annotated[bool, typer.Option("--approvals", help="Who signed what.")] = False,
    as_json: AsJson = False,
) -> None:
    """List all changes, what awaits a signer, a table's changes or the approvals; or run SQL."""
    from pydantic_core import to_jsonable_python
    from rich.console import Console

    from rehearsal_pipeline.audit import ledger_queries as questions
    from rehearsal_pipeline.report.terminal.screen import Screen
    from rehearsal_pipeline.workspace.workspace import Workspace

    asked: list[tuple[str, list[str]]] = []  # each query with its parameters
    if awaiting is not None:
        asked.append((questions.AWAITING, [awaiting]))
    if table is not None:
        asked.append((questions.ON_TABLE, [table]))
    if approvals:
        asked.append((questions.APPROVALS, []))
    if sql is not None:
        asked.append((sql, []))
    if len(asked) > 1:
        raise InvalidInput("Give only one of SQL, --awaiting, --table and --approvals.")
    query, values = asked[0] if asked else (questions.CHANGES, [])
    answer = questions.ask(Workspace.open(), query, values)
    if answer.stale:
        since = f"The ledger may be out of date: it was built at {answer.built_at} UTC."
        tell(f"warning: {since} {answer.stale}", error=True)
    if answer.damaged:
        unknown = f"Nothing is known of these damaged changes: {', '.join(answer.damaged)}."
        tell(f"warning: {unknown} Run `rehearsal verify`.", error=True)
    if as_json:
        print_json(to_jsonable_python(answer, bytes_mode="hex", inf_nan_mode="null", fallback=str))
    elif answer.rows:
        cells = (["" if value is None else value for value in row.values()] for row in answer.rows)
        console = Console()
        if not console.is_terminal:
            console.width = 100_000  # one line for each row, as grep expects
        Screen(console).table([answer.columns, *cells])
    else:
        tell("No rows.")
    raise typer.Exit(EnvironmentFailure.exit_status if answer.stale else 0)
