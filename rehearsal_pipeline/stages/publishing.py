"""Keep the readable copy of a change up to date: its seven artifacts and its report."""

from pathlib import Path

from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.files import write_atomically
from rehearsal_pipeline.model.packet import ARTIFACTS
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.report.page import REPORT, render_page
from rehearsal_pipeline.stages.history import History
from rehearsal_pipeline.stages.workspace import Workspace


def is_ours(workspace: Workspace, copy: Path) -> bool:
    """Whether the file is byte for byte something that Rehearsal wrote."""
    return workspace.store.objects.path(digest_of(copy.read_bytes()), copy.name).exists()


def publish(workspace: Workspace, change: str) -> Proof:
    proof, folder = History(workspace, change).proof(), workspace.out_folder(change)
    for name in ARTIFACTS:
        copy = folder / name
        if copy.exists() and not is_ours(workspace, copy):
            continue  # somebody's edit: the gates report it, and it is not ours to destroy
        if name in proof.artifacts:
            write_atomically(copy, proof.artifacts[name].encode())
        else:
            copy.unlink(missing_ok=True)
    page = render_page(proof).encode()
    workspace.store.objects.put(REPORT, page)
    write_atomically(folder / REPORT, page)
    return proof


def export(proof: Proof, folder: Path) -> None:
    for name, text in {**proof.artifacts, REPORT: render_page(proof)}.items():
        write_atomically(folder / name, text.encode())
