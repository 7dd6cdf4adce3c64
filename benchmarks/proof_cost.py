"""Count what one signed proof of the sample shop's rename takes, from `submit` to `verified`.

    python benchmarks/proof_cost.py

The exit status is 1 unless it is verified, with the digests that `check` gives.
"""

import shutil
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path
from unittest.mock import patch

from rehearsal_pipeline.defs.in_process import advance
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.server import Server
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.stages.request.parse import read_change
from rehearsal_pipeline.workspace.settings import load_settings
from rehearsal_pipeline.workspace.workspace import Workspace


def counting(kind, method):
    return patch.object(kind, method, autospec=True, side_effect=getattr(kind, method))


def main(root):
    shutil.copytree(str(files("rehearsal_pipeline.fixtures") / "shop"), root)
    key = ssh.make_key(root / "key")
    (root / "allowed_signers").write_text(f"sample.owner@shop.example {key}\n")
    settings, file = load_settings(root / "rehearsal.toml"), str(root / "change.yaml")
    preview, workspace, start = check_change(file, settings), Workspace(settings), time.monotonic()
    with (
        counting(Server, "__init__") as servers,
        counting(Operation, "judge") as measurements,
        counting(Sandbox, "new_database") as copies,
    ):
        change = submissions.submit_if_it_fits(
            workspace, read_change(file, settings), settings
        ).change
        digest = advance(workspace, change).packet.digest
        submissions.add_signature(workspace, change, ssh.sign(digest, root / "key"))
        proof = advance(workspace, change)
    print(
        f"{proof.state} in {time.monotonic() - start:.1f} s: {servers.call_count} servers, "
        f"{measurements.call_count} measurements, {copies.call_count} copies of the database"
    )
    return proof.state == "verified" and (proof.packet, proof.checks) == (
        preview.packet,
        preview.checks,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder, "shop")))
