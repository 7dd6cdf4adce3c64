"""Results go to standard output; progress and errors go to standard error."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from rehearsal_pipeline.model.proof import Proof

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Verbose = Annotated[
    bool,
    typer.Option("--verbose", "-v", help="Also show the SQL, locks, checks, limits and risk."),
]
ChangeId = Annotated[
    str | None,
    typer.Argument(help="A change's id or its beginning. Optional if there is only one."),
]


def tell(text: str, *, error: bool = False) -> None:
    from rich.console import Console

    from rehearsal_pipeline.report.terminal.screen import Screen

    Screen(Console(stderr=error)).say(text)


def complain(message: str) -> None:
    from rehearsal_pipeline.sql.redaction.secrets import without_secrets

    tell(f"error: {without_secrets(message)}", error=True)


def print_json(content: Any) -> None:
    from pydantic_core import to_json  # several times quicker than json, when it indents

    typer.echo(to_json(content, indent=2, ensure_ascii=True))


def present(
    proof: "Proof", folder: Path, *, as_json: bool, brief: bool = False, verbose: bool = False
) -> None:
    """A stored change, whose report is in `folder`."""
    from rich.console import Console

    from rehearsal_pipeline.report.page import REPORT
    from rehearsal_pipeline.report.summary import summary
    from rehearsal_pipeline.report.terminal.change import show_proof, show_standing

    if as_json:
        print_json(summary(proof) | {"report": str(folder / REPORT)})
    elif brief:
        show_standing(Console(), proof, folder)
    else:
        show_proof(Console(), proof, folder, verbose=verbose)


def exit_by_verdict(proof: "Proof") -> NoReturn:
    raise typer.Exit(0 if proof.state == "verified" else 1)
