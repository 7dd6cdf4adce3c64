"""Sign and verify with `ssh-keygen -Y`, as git does."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from rehearsal_pipeline.model.errors import InvalidInput, Refused
from rehearsal_pipeline.model.files import KIB, MIB, read_text
from rehearsal_pipeline.programs import conda

NAMESPACE = "rehearsal"  # so that a signature made for a commit or a file is no approval
MAX_SIGNATURE_BYTES = 32 * KIB
_ARMOR = re.compile(r"-----BEGIN SSH SIGNATURE-----([A-Za-z0-9+/=\s]+)-----END SSH SIGNATURE-----")
_DEFAULT_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa", "id_ed25519_sk", "id_ecdsa_sk")


def _ssh_keygen(
    *arguments: str | Path, message: str | None = ""
) -> subprocess.CompletedProcess[str]:
    """With no message, it gets our own standard input."""
    program = shutil.which("ssh-keygen") or conda.install("openssh", ["openssh"]) / "bin/ssh-keygen"
    return subprocess.run(
        [program, *arguments],
        input=message,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )


def make_key(path: Path) -> str:
    """A new key with no passphrase. Returns its public half."""
    _ssh_keygen("-q", "-t", "ed25519", "-N", "", "-C", "throwaway", "-f", path).check_returncode()
    return Path(f"{path}.pub").read_text().strip()


def default_key() -> Path:
    for name in _DEFAULT_KEYS:
        if (path := Path.home() / ".ssh" / name).exists():
            return path
    raise InvalidInput("Found no SSH key in ~/.ssh. Name one with --key.")


def sign(digest: str, key: Path) -> str:
    """`key` may be a public key whose private half is in the agent."""
    with tempfile.TemporaryDirectory() as folder:
        # A file, since ssh-keygen asks for a passphrase in the terminal only if that is its input.
        file = Path(folder, "plan")
        file.write_text(digest, "utf-8")
        done = _ssh_keygen("-Y", "sign", "-n", NAMESPACE, "-f", key.absolute(), file, message=None)
        if done.returncode:
            raise InvalidInput(f"Cannot sign with {key}: {done.stderr.strip().splitlines()[-1]}")
        return file.with_suffix(".sig").read_text("utf-8")


def tidy(pasted: str) -> str:
    """The signature in its proper form, however a form or a chat has wrapped it."""
    match = _ARMOR.search(pasted) if len(pasted) <= MAX_SIGNATURE_BYTES else None
    if not match:
        raise Refused("That is not an SSH signature. A name or a comment approves nothing.")
    body = "".join(match[1].split())
    lines = [body[start : start + 70] for start in range(0, len(body), 70)]
    return "\n".join(["-----BEGIN SSH SIGNATURE-----", *lines, "-----END SSH SIGNATURE-----\n"])


@contextmanager
def _as_file(text: str) -> Iterator[str]:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        yield file.name


def _over(digest: str, armored: str, *arguments: str) -> str | None:
    """The key's fingerprint, if the signature is over the digest, as `printf` or `echo` gave it."""
    with _as_file(armored) as signature:
        for message in (digest, digest + "\n"):
            done = _ssh_keygen("-Y", *arguments, "-n", NAMESPACE, "-s", signature, message=message)
            if done.returncode == 0:
                return done.stdout.split()[-1]
    return None


def signing_key(digest: str, armored: str) -> str | None:
    """The fingerprint of the key that signed the digest, or None. Whose key it is goes
    unchecked."""
    return _over(digest, armored, "check-novalidate")


def is_signed_by(
    digest: str, armored: str, principal: str, allowed_signers: Path, at: datetime | None = None
) -> bool:
    when = [f"-Overify-time={at.astimezone():%Y%m%d%H%M%S}"] if at else []
    with _as_file(read_text(allowed_signers, 16 * MIB)) as allowed:
        return bool(_over(digest, armored, "verify", "-f", allowed, "-I", principal, *when))
