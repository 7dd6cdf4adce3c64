"""Results go to standard output; progress and errors go to standard error."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from rehearsal_pipeline.model.file_check import FileCheck
    from rehearsal_pipeline.model.proof import Proof

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
ChangeId = Annotated[
    str | None,
    typer.Argument(help="A change's id or its beginning. Optional if there is only one."),
]


def tell(text: str, *, error: bool = False) -> None:
    from rich.console import Console

    from rehearsal_pipeline.report.terminal import say

    say(Console(stderr=error), text)


def complain(message: str) -> None:
    from rehearsal_pipeline.sql.redaction.secrets import without_secrets

    tell(f"error: {without_secrets(message)}", error=True)


def print_json(content: Any) -> None:
    from pydantic_core import to_json  # several times quicker than json, when it indents

    typer.echo(to_json(content, indent=2, ensure_ascii=True))


def present(proof: "Proof", folder: Path | None, *, as_json: bool, brief: bool = False) -> None:
    from rich.console import Console

    from rehearsal_pipeline.report import guidance, terminal
    from rehearsal_pipeline.report.page import REPORT
    from rehearsal_pipeline.report.summary import summary

    report = str(folder / REPORT) if folder else None
    if as_json:
        print_json(summary(proof) | {"report": report})
        return
    if brief:
        terminal.show_verdict(Console(), proof)
        tell(f"Change: {proof.change}\nNext: {guidance.next_step(proof)}")
    else:
        terminal.show_proof(Console(), proof)
    if report and proof.packet:
        tell(f"Report: {report}")


def present_check(check: "FileCheck", out: Path | None, *, as_json: bool, markdown: bool) -> None:
    from rich.console import Console

    from rehearsal_pipeline.report import file_terminal
    from rehearsal_pipeline.report.file_summary import file_summary
    from rehearsal_pipeline.report.markdown import render_markdown

    if as_json:
        print_json(file_summary(check, out))
    elif markdown:
        typer.echo(render_markdown(check).encode(), nl=False)  # UTF-8, whatever the locale
    elif check.is_lone:
        present(check.changes[0].proof, out, as_json=False)
        file_terminal.show_left_out(Console(), file_summary(check))
    else:
        file_terminal.show_file(Console(), file_summary(check, out))


def exit_by_verdict(*proofs: "Proof") -> NoReturn:
    raise typer.Exit(0 if all(proof.state == "verified" for proof in proofs) else 1)
