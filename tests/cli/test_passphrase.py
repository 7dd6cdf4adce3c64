"""A key with a passphrase signs on a desktop that has no program to ask for one."""

import os
import pty
import shlex
import subprocess
import sys

import pytest

from rehearsal_pipeline.report.signing import signing_command


def in_a_terminal(command, folder):
    """What it prints, if its user types the passphrase when asked."""
    environment = os.environ | {"DISPLAY": ":0", "SSH_ASKPASS": "/absent", "SSH_AUTH_SOCK": ""}
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(
        ["sh", "-c", command],
        cwd=folder,
        env=environment,
        preexec_fn=lambda: os.login_tty(theirs),  # noqa: PLW1509
        pass_fds=[theirs],
    ):
        os.close(theirs)
        with os.fdopen(ours, "r+b", buffering=0) as terminal:
            try:
                while printed := terminal.read(4096):
                    shown += printed
                    if printed.startswith(b"Enter passphrase") or b"\nEnter passphrase" in printed:
                        terminal.write(b"open sesame\n")
            except OSError:  # as Linux ends a terminal
                pass
    return shown.decode()


@pytest.fixture
def locked(planned):
    change = ["ssh-keygen", "-qp", "-P", "", "-N", "open sesame", "-f", planned.root / "owner_key"]
    subprocess.run(change, check=True, capture_output=True)
    return planned


def test_approve_asks_in_the_terminal(locked):
    command = f"{shlex.quote(sys.executable)} -m rehearsal_pipeline approve --key owner_key --yes"
    shown = in_a_terminal(command, locked.root)
    assert locked.proof.state == "approved", shown


def test_the_command_on_a_page_does_too(locked):
    command = signing_command(locked.proof).replace("~/.ssh/id_ed25519", "owner_key")
    assert "-----END SSH SIGNATURE-----" in in_a_terminal(command, locked.root)
