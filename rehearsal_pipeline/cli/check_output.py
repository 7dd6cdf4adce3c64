"""Print and write what `check` has found."""

import json
from dataclasses import dataclass
from pathlib import Path

import typer
from rich.console import Console

from rehearsal_pipeline.cli.output import print_json
from rehearsal_pipeline.model.files import write_atomically
from rehearsal_pipeline.model.history import CheckedFile, Fix, HistoryCheck
from rehearsal_pipeline.model.records.request import id_stem
from rehearsal_pipeline.model.verdict import State
from rehearsal_pipeline.report.ci import annotations, history
from rehearsal_pipeline.report.ci.fix import fix_markdown, fix_summary, show_fix
from rehearsal_pipeline.report.markdown import MAX_BYTES, render_markdown
from rehearsal_pipeline.report.page import REPORT
from rehearsal_pipeline.report.summary import check_summary
from rehearsal_pipeline.report.terminal.change import show_proof
from rehearsal_pipeline.report.terminal.screen import Screen
from rehearsal_pipeline.workspace.out_folder import export


@dataclass(frozen=True)
class Output:
    out: Path | None
    as_json: bool
    markdown: bool
    verbose: bool
    sarif: Path | None
    annotate: bool

    def present(self, result: CheckedFile | HistoryCheck) -> State:
        if isinstance(result, HistoryCheck):
            self._on_lines(result)
            if result.is_of_one_file and len(result.files) == 1:
                self._of_one(result.files[0], result.fix)
            else:
                self._of_folder(result)
            if result.fix and not (self.as_json or self.markdown):
                show_fix(Screen(Console(), self.verbose), result.fix)
            return result.verdict
        self._on_lines(HistoryCheck("", [result], [], []))
        self._of_one(result)
        return result.proof.state

    def _of_one(self, file: CheckedFile, fix: Fix | None = None) -> None:
        if self.out:
            export(file.proof, self.out)
        if self.as_json:
            shown = check_summary(file.proof, self.out / REPORT if self.out else None)
            print_json(shown | fix_summary(fix))
        elif self.markdown:
            told = fix_markdown(fix)
            _print_markdown(render_markdown(file.proof, MAX_BYTES - len(told.encode())) + told)
        else:
            show_proof(Console(), file.proof, self.out, verbose=self.verbose)

    def _of_folder(self, check: HistoryCheck) -> None:
        folders = [
            self.out / f"{number:03}-{id_stem(file.name)}" if self.out else None
            for number, file in enumerate(check.files, 1)
        ]
        for file, folder in zip(check.files, folders, strict=True):
            if folder:
                export(file.proof, folder)
        if self.as_json:
            reports = [folder / REPORT if folder else None for folder in folders]
            print_json(history.history_summary(check, reports) | fix_summary(check.fix))
        elif self.markdown:
            told = fix_markdown(check.fix)
            _print_markdown(history.history_markdown(check, MAX_BYTES - len(told.encode())) + told)
        else:
            history.show_history(Console(), check, folders, verbose=self.verbose)

    def _on_lines(self, check: HistoryCheck) -> None:
        if not (self.sarif or self.annotate):
            return
        found = annotations.annotations_of(check.files, check.faults)
        if self.sarif:
            write_atomically(self.sarif, json.dumps(annotations.sarif(found), indent=2).encode())
        for each in found if self.annotate else ():  # the runner reads standard error too
            typer.echo(annotations.workflow_command(each).encode(), err=True)


def _print_markdown(text: str) -> None:
    typer.echo(text.encode(), nl=False)  # UTF-8, whatever the locale
