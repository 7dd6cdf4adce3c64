"""`rehearsal demo`: a change in a sample shop, through every stage."""

import shutil
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rehearsal_pipeline.cli.output import AsJson, Verbose, exit_by_verdict, present, tell


class Scenario(StrEnum):
    rename = "rename"
    migration = "migration"
    drift = "drift"
    drop = "drop"
    retype = "retype"
    identity = "identity"
    contract = "contract"


def demo(
    scenario: Annotated[
        Scenario,
        typer.Argument(
            help="`migration` takes a team's own SQL to its receipt, `drift` changes the catalog "
            "after approval, `identity` replaces a key, and `contract` carries the rename to "
            "its end."
        ),
    ] = Scenario.rename,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Prove a change in a sample shop. Needs no database, catalog or key of yours."""
    from rehearsal_pipeline.cli.scenarios import play
    from rehearsal_pipeline.workspace.workspace import Workspace

    workspace = Workspace.open()
    proof = play(workspace, scenario)
    present(proof, workspace.out_folder(proof.change or ""), as_json=as_json, verbose=verbose)
    if not as_json:
        program = "rehearsal"
        if not shutil.which(program):
            program = str(Path(sys.executable).with_name(program))
        tell("Each signature is from a throwaway key, which only this demo trusts.")
        tell(f"To see it in a browser, run `{program} review`, or `{program} ui` for Dagster too.")
    exit_by_verdict(proof)
