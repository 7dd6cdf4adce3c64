"""The commands. Each imports what it needs when it runs, so that `--help` stays quick."""

import logging
import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from rehearsal_pipeline.cli import (
    agent,
    auditing,
    bundles,
    capture,
    catalogs,
    changes,
    check,
    demo,
    inspecting,
    ledger,
    serve,
    setup,
)
from rehearsal_pipeline.cli.output import complain
from rehearsal_pipeline.model.errors import EnvironmentFailure, RehearsalError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    check.check,
    catalogs.lineage,
    catalogs.record,
    setup.init,
    changes.submit,
    changes.run,
    changes.approve,
    changes.reject,
    changes.receipt,
    changes.sweep,
    inspecting.status,
    inspecting.show,
    bundles.export,
    auditing.verify,
    auditing.replay,
    ledger.ledger,
    serve.review,
    serve.ui,
    agent.mcp,
):
    app.command()(command)
# What follows the command's name is its own, even without `--`.
app.command(context_settings={"allow_interspersed_args": False})(capture.capture)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(version("rehearsal"))
        raise typer.Exit


@app.callback()
def options(
    config: Annotated[
        Path | None, typer.Option(help="Settings file. [default: rehearsal.toml]")
    ] = None,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Prove a PostgreSQL column change by running it.

    Exit status: 0 verified, 1 anything short of that, 2 invalid input, 3 the environment failed.
    """
    if config:
        os.environ["REHEARSAL_CONFIG"] = str(config.absolute())


def main() -> None:
    progress = logging.getLogger("rehearsal_pipeline")
    progress.addHandler(logging.StreamHandler(sys.stderr))
    progress.setLevel(logging.INFO)
    progress.propagate = False
    try:
        app()
    except RehearsalError as error:
        complain(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        complain(f"{error.filename or 'The system'}: {error.strerror or error}.")
        sys.exit(EnvironmentFailure.exit_status)
    except Exception:
        # A crash must not pass for a verdict, whose status is 1.
        progress.exception("Rehearsal has a bug. Please report this:")
        sys.exit(EnvironmentFailure.exit_status)
