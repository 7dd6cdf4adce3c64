"""`rehearsal init`."""

import os
from importlib.resources import files
from pathlib import Path

from rehearsal_pipeline.cli.output import tell
from rehearsal_pipeline.model.errors import InvalidInput

_SIGNERS = """\
# Who may sign, in the format of ssh-keygen(1), ALLOWED SIGNERS. One key a line:
#   NAME KEY-TYPE KEY
# NAME is an owner's DataHub user name or address or, with no catalog, the table's owning role.
"""


def init() -> None:
    """Write a commented rehearsal.toml, and an allowed_signers file beside it."""
    config = Path(os.environ.get("REHEARSAL_CONFIG") or "rehearsal.toml")
    if config.exists():
        raise InvalidInput(f"{config} exists already, and was left as it is.")
    config.write_bytes(files("rehearsal_pipeline.cli").joinpath("rehearsal.toml").read_bytes())
    signers = config.with_name("allowed_signers")
    if not signers.exists():
        signers.write_text(_SIGNERS, "utf-8")
    tell(
        f"Wrote {config}. Set `source` in it, list the owners' keys in {signers}, "
        "then `rehearsal submit` a change."
    )
