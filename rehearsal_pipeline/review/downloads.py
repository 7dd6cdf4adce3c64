"""The files of a change that may be served: none with a row or a secret."""

from rehearsal_pipeline.audit.bundle_export import bundle_of
from rehearsal_pipeline.model.errors import Refused, UnknownChange
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.packet import ARTIFACTS
from rehearsal_pipeline.report.page import REPORT, render_page
from rehearsal_pipeline.report.stopped_script import handed_out
from rehearsal_pipeline.store.journal import Entry
from rehearsal_pipeline.workspace.stored_change import StoredChange

BUNDLE = "bundle.jsonl"


def file_names(proof: Proof) -> list[str]:
    return [*(ARTIFACTS if proof.packet else ()), REPORT, BUNDLE]


def download(stored: StoredChange, name: str) -> bytes:
    proof = stored.proof()
    if name not in file_names(proof):
        raise UnknownChange(f"{stored.change} has no such file.")
    if name == BUNDLE:
        return _bundle(stored)
    if may_hold_secrets(stored, stored.round):
        raise Refused(_older(f"rehearsal show {stored.change}"))
    return (render_page(proof) if name == REPORT else handed_out(proof)[name]).encode()


def _bundle(stored: StoredChange) -> bytes:
    bundle = bundle_of(stored.workspace, stored.change)
    command = f"rehearsal export {stored.change} --out FILE"
    if bundle.dbt_env:
        raise Refused(
            f"The bundle holds the values of dbt_env, so it is not served. Use `{command}`."
        )
    journal = stored.store.journal
    if any(may_hold_secrets(stored, journal.entries(change)) for change in bundle.changes):
        raise Refused(_older(command))
    return bundle.data


def may_hold_secrets(stored: StoredChange, entries: list[Entry]) -> bool:
    """The release that wrote format 1 left some passwords and logged values in the evidence."""
    evidence = (entry for entry in entries if entry.stage == Evidence.stage)
    return any(map(stored.store.is_in_format_1, evidence))


def _older(command: str) -> str:
    return (
        "An earlier release collected this change's evidence, and may have left passwords or "
        f"logged values in it. So that is not served. Use `{command}`."
    )
