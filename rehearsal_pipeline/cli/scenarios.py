"""The demo's scenarios. Each plays the parts that people would."""

import shutil
from importlib.resources import files
from itertools import count
from pathlib import Path

from rehearsal_pipeline.cli.output import tell
from rehearsal_pipeline.defs.in_process import advance, take_receipt
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.request import ContractRequest, Request
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.stages.request.parse import read_change
from rehearsal_pipeline.workspace.workspace import Workspace

_SIGNERS = {
    "owner": "sample.owner@shop.example,shop_owner",  # with a catalog, and without one
    "analyst": "sample.analyst@shop.example",
}
_REQUESTS = {"drop": "drop.yaml", "retype": "retype.yaml"}


def play(workspace: Workspace, scenario: str) -> Proof:
    sample = "identity" if scenario == "identity" else "shop"
    source = Path(str(files("rehearsal_pipeline.fixtures") / sample))
    folder = _copy(workspace, source, "rename" if scenario == "contract" else scenario)
    _add_signer(folder, "owner")
    if scenario == "migration":
        return _play_migration(workspace, folder)
    given = str(folder / _REQUESTS.get(scenario, "change.yaml"))
    request = read_change(given, workspace.settings_for(folder.name))
    proof = _prove(workspace, folder, request, drifts=scenario == "drift")
    if scenario != "contract" or proof.state != "verified":
        return proof
    tell(f"{proof.change} is verified. Deploying it, and merging its patches", error=True)
    _deploy(folder, proof)
    _move_consumers(folder, proof)
    proof = take_receipt(workspace, folder.name)
    if not proof.is_deployed:
        return proof
    tell("Its receipt matches. Filing the contract", error=True)
    later = _copy(workspace, folder, scenario)
    contract = ContractRequest(operation="contract", change=folder.name)
    proof = _prove(workspace, later, contract)
    if proof.state != "verified":
        return proof
    tell(f"{proof.change} is verified. Deploying it", error=True)
    _deploy(later, proof)
    return take_receipt(workspace, later.name)


def _play_migration(workspace: Workspace, folder: Path) -> Proof:
    """Two teams own its three tables, so it takes two signatures."""
    shutil.copy(folder / "later" / "finance.json", folder / "catalog")
    _add_signer(folder, "analyst")
    request = read_change(
        str(folder / "loyalty.up.sql"),
        workspace.settings_for(folder.name),
        down=(folder / "loyalty.down.sql").read_text("utf-8"),
    )
    proof = _prove(workspace, folder, request)
    if proof.state != "verified":
        return proof
    tell(f"{proof.change} is verified. Deploying it", error=True)
    _deploy(folder, proof)
    return take_receipt(workspace, folder.name)


def _add_signer(folder: Path, person: str) -> None:
    with (folder / "allowed_signers").open("a", encoding="utf-8") as signers:
        signers.write(f"{_SIGNERS[person]} {ssh.make_key(_key_of(folder, person))}\n")


def _key_of(folder: Path, person: str) -> Path:
    return folder / f"throwaway_key_of_{person}"


def _copy(workspace: Workspace, source: Path, scenario: str) -> Path:
    """Copy a sample into a new folder, whose name becomes the change's id."""
    taken = workspace.store.journal.changes()
    folders = (workspace.demo_folder(f"demo-{scenario}-{number}") for number in count(1))
    folder = next(free for free in folders if free.name not in taken and not free.exists())
    return Path(shutil.copytree(source, folder))


def _prove(workspace: Workspace, folder: Path, request: Request, *, drifts: bool = False) -> Proof:
    submissions.submit(workspace, request, change=folder.name)
    proof = advance(workspace, folder.name)
    if not (proof.packet and proof.state == "awaiting_approval"):
        return proof
    for person in _SIGNERS:
        if (key := _key_of(folder, person)).exists():
            tell(
                f"Signing as the sample {person}, with a throwaway key made for this demo",
                error=True,
            )
            submissions.add_signature(workspace, folder.name, ssh.sign(proof.packet.digest, key))
    if drifts:
        tell("After approval, the catalog gains a tag and a new consumer", error=True)
        shutil.copy(folder / "later" / "drift.json", folder / "catalog" / "zz-later.json")
    return advance(workspace, folder.name)


def _deploy(folder: Path, proof: Proof) -> None:
    with (folder / "schema.sql").open("a", encoding="utf-8") as schema:
        schema.write(f"\n{proof.artifacts['migration.sql']}")


def _move_consumers(folder: Path, proof: Proof) -> None:
    assert proof.evidence and proof.packet
    paths = {consumer.id: consumer.path for consumer in proof.evidence.consumers}
    for patch in proof.packet.plan.patches:
        if patch.view_sql and (path := paths[patch.id]):
            (folder / path).write_text(patch.view_sql, "utf-8")
    shutil.copy(folder / "later" / "moved.json", folder / "catalog" / "zz-later.json")
