"""The form in which a migration is handed out until it is verified: one that cannot run."""

import re

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.names import comment, dollar_quote, literal

MIGRATION = "migration.sql"
_FIRST_LINE = "-- NOT VERIFIED. This script stops itself, and the rest of it is commented out.\n"
_MAX_REASON = 1000


def handed_out(proof: Proof) -> dict[str, str]:
    """The artifacts as people get them. The packet keeps the bytes that are signed and proven."""
    state, reason = proof.migration_standing()
    artifacts = all_artifacts(proof)
    if state == "verified" or proof.packet is None or proof.request.detected:
        return artifacts
    why = (
        f"Rehearsal has not verified this migration ({state.replace('_', ' ')}). {in_words(reason)}"
    )
    return artifacts | {MIGRATION: _stopped(proof.artifacts[MIGRATION], why[:_MAX_REASON])}


def is_stopped(script: bytes) -> bool:
    return script.startswith(_FIRST_LINE.encode())


def _stopped(script: str, why: str) -> str:
    # An error alone would not do: without ON_ERROR_STOP, psql goes on to the next statement.
    raising = dollar_quote(f" BEGIN RAISE EXCEPTION USING MESSAGE = {literal(why)}; END ")
    lines = re.split(r"\r\n|[\r\n]", script.rstrip("\n"))
    inert = "".join(f"-- {line}".rstrip() + "\n" for line in lines)
    return f"{_FIRST_LINE}{comment(why)}\nDO {raising};\n\n{inert}"
