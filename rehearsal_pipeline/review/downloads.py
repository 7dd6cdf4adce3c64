"""The files of a change that may be served: none with a row or a secret."""

from rehearsal_pipeline.audit.bundle_export import bundle_of
from rehearsal_pipeline.model.errors import Refused, UnknownChange
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.packet import ARTIFACTS
from rehearsal_pipeline.report.page import REPORT, render_page
from rehearsal_pipeline.report.stopped_script import handed_out
from rehearsal_pipeline.review.withholding import unmasked_in
from rehearsal_pipeline.workspace.stored_change import StoredChange

BUNDLE = "bundle.jsonl"
_WITHOUT_QUERIES = ("migration.sql", "validate.sql", "rollback.sql", "dbt.patch")


def file_names(proof: Proof) -> list[str]:
    return [*(ARTIFACTS if proof.packet else ()), REPORT, BUNDLE]


def download(stored: StoredChange, name: str) -> bytes:
    proof = stored.proof()
    if name not in file_names(proof):
        raise UnknownChange(f"{stored.change} has no such file.")
    if name == BUNDLE:
        return _bundle(stored)
    unmasked = unmasked_in(stored.store, stored.round)
    if unmasked.has_password or (unmasked.with_values and name not in _WITHOUT_QUERIES):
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
    if any(unmasked_in(stored.store, journal.entries(change)) for change in bundle.changes):
        raise Refused(_older(command))
    return bundle.data


def _older(command: str) -> str:
    return (
        "An earlier release collected this change's evidence, and left a password or logged "
        f"values in it. So that is not served. Use `{command}`."
    )
