"""`rehearsal demo`: a rename in a sample shop, through every stage."""

import shutil
import sys
from enum import StrEnum
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from rehearsal_pipeline.cli.output import AsJson, exit_by_verdict, present, tell

SAMPLE_OWNER = "sample.owner@shop.example"


class Scenario(StrEnum):
    rename = "rename"
    drift = "drift"


def demo(
    scenario: Annotated[
        Scenario, typer.Argument(help="`drift` changes the catalog after approval.")
    ] = Scenario.rename,
    as_json: AsJson = False,
) -> None:
    """Prove a rename in a sample shop. Needs no database, catalog or key of yours."""
    from rehearsal_pipeline.defs.in_process import advance
    from rehearsal_pipeline.signing import ssh
    from rehearsal_pipeline.stages import filing
    from rehearsal_pipeline.stages.request import read_change
    from rehearsal_pipeline.stages.workspace import Workspace

    workspace = Workspace.open()
    names = (f"demo-{scenario}-{number}" for number in count(1))
    taken = workspace.store.journal.changes()
    change = next(n for n in names if n not in taken and not workspace.demo_folder(n).exists())
    shop = workspace.demo_folder(change)
    shutil.copytree(str(files("rehearsal_pipeline.fixtures") / "shop"), shop)
    public_key = ssh.make_key(shop / "throwaway_key")
    (shop / "allowed_signers").write_text(f"{SAMPLE_OWNER} {public_key}\n", "utf-8")

    filing.submit(workspace, read_change(str(shop / "change.yaml"))[0], change=change)
    proof = advance(workspace, change)
    if proof.packet and proof.state == "awaiting_approval":
        tell("Signing as the sample owner, with a throwaway key made for this demo", error=True)
        filing.add_signature(
            workspace, change, ssh.sign(proof.packet.digest, shop / "throwaway_key")
        )
        if scenario == Scenario.drift:
            tell("After approval, the catalog gains a tag and a new consumer", error=True)
            shutil.copy(shop / "later" / "drift.json", shop / "catalog" / "zz-later.json")
        proof = advance(workspace, change)
    present(proof, workspace.out_folder(change), as_json=as_json)
    if not as_json:
        program = (
            "rehearsal"
            if shutil.which("rehearsal")
            else Path(sys.executable).with_name("rehearsal")
        )
        tell("The signature is from a throwaway key, which only this demo trusts.")
        tell(f"To see it in Dagster, run `{program} ui` and open http://127.0.0.1:3000")
    exit_by_verdict(proof)
