"""Open somebody else's bundle as a throwaway store, and verify or replay it there."""

import logging
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml
from pydantic import ValidationError

from rehearsal_pipeline.audit.bundle_file import EntryLine, Item, decode
from rehearsal_pipeline.audit.replay import Replay, replay, replayed_entry
from rehearsal_pipeline.audit.verify import Audit, verify
from rehearsal_pipeline.dbt.project import PROJECT_FILE
from rehearsal_pipeline.model.errors import InvalidInput, Refused, Tampered
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.model.records.request import CHANGE_ID, Request
from rehearsal_pipeline.model.snapshot import DbtProject, Rows, Snapshot
from rehearsal_pipeline.programs.postgresql import SUPPORTED
from rehearsal_pipeline.stages.request.contract_link import require_completed
from rehearsal_pipeline.store.store import NOTES, SNAPSHOT
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

log = logging.getLogger(__name__)

_ATTACHED = {Evidence.stage: {SNAPSHOT, NOTES}, Impact.stage: {NOTES}}
_REMOVER = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1])"
# These would steer the process that runs dbt, or dbt's own reading and writing of files.
_STEERING = re.compile(
    r"(LD_|DYLD_|PYTHON|GIT_|SSL|OPENSSL_|XDG_|DBT_(ENGINE|RECORD)).*"
    r"|HOME|TMPDIR|PATH|GCONV_PATH|DBT_\w*(PATH|DIR|STATE)",
    re.IGNORECASE,
)


@dataclass
class Bundled:
    """What the bundle's records say of its change. Only the packet is signed."""

    change: str
    title: str
    state: str
    packet_digest: str | None
    signed_by: list[str]
    signers_checked: bool  # without that, `signed_by` is empty


def verify_bundle(file: Path, signers: Path | None = None) -> tuple[Audit, Bundled | None]:
    try:
        with _opened(file, signers) as stored:
            found = _verify(stored)
            return found, None if found.faults else _described(stored, signers)
    except Tampered as error:
        return Audit(faults=[str(error)]), None


def replay_bundle(
    file: Path, signers: Path | None = None, timeout: float = 60
) -> tuple[Replay, Bundled]:
    with _opened(file, signers, timeout) as stored:
        if faults := _verify(stored).faults:
            raise Tampered(faults[0])
        _require_runnable(stored)
        absent = "The bundle was exported without them; its sender can add them with --with-rows."
        return replay(stored.workspace, stored.change, absent), _described(stored, signers)


@contextmanager
def _opened(file: Path, signers: Path | None, timeout: float = 60) -> Iterator[StoredChange]:
    """The bundle as a temporary store, whose settings neither it nor the environment can
    redirect."""
    if signers and not signers.is_file():
        raise InvalidInput(f"There is no file {signers}.")
    change, items = decode(file)
    with _scratch_folder() as folder:
        sealed = {"root": Path(folder), "statement_timeout": timeout}
        sealed |= {"allowed_signers": str(signers.absolute())} if signers else {}
        workspace = Workspace(Settings.model_construct().model_copy(update=sealed))
        try:
            _unpack(items, workspace)
            yield StoredChange(workspace, change)
        except Tampered as error:
            message = str(error).replace(f"{workspace.home}/", "")
            raise Tampered(f"In {file}: {message}") from None
        except (ValidationError, RecursionError) as error:
            raise Tampered(f"{file} holds a record that cannot be read.") from error


@contextmanager
def _scratch_folder() -> Iterator[str]:
    """A helper removes it once its input closes, as that does however this process ends."""
    with (
        tempfile.TemporaryDirectory(prefix="rehearsal-bundle-", ignore_cleanup_errors=True) as name,
        subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _REMOVER, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ),
    ):
        yield name


def _unpack(items: Iterator[Item], workspace: Workspace) -> None:
    """Each file is named after its own digest, and each entry after its position."""
    store, positions = workspace.store, Counter[str]()
    for item in items:
        if not isinstance(item, EntryLine):
            (store.rows if item.kind == "rows" else store.objects).put(
                item.name, item.text.encode()
            )
            continue
        change = item.entry.change
        if not CHANGE_ID.fullmatch(change):
            raise Tampered(f"{change[:100]!r} is not a change id.")
        if _ATTACHED.get(item.entry.stage, set()) - item.entry.attachments.keys():
            raise Tampered(f"The {item.entry.stage} of {change} lacks an attachment.")
        positions[change] += 1
        journal = workspace.home / "store" / "changes" / change
        journal.mkdir(parents=True, exist_ok=True)
        (journal / f"{positions[change]:06}.json").write_bytes(item.entry.sealed())


def _verify(stored: StoredChange) -> Audit:
    workspace, request = stored.workspace, stored.need(Request)
    changes = workspace.store.journal.changes()
    found = verify(workspace, changes, "no --allowed-signers was given")
    found.faults = [fault.replace(f"{workspace.home}/", "") for fault in found.faults]
    if (earlier := request.completes) and not found.faults:
        entries = (
            workspace.store.journal.entries(earlier.change) if earlier.change in changes else []
        )
        if not any((e.stage, e.record) == (Packet.stage, earlier.packet) for e in entries):
            found.faults.append(f"The bundle lacks the packet that {stored.change} completes.")
        else:
            try:
                require_completed(workspace, request)
            except (Refused, InvalidInput) as error:
                found.warnings.append(str(error))
    return found


def _described(stored: StoredChange, signers: Path | None) -> Bundled:
    proof = stored.proof()
    return Bundled(
        change=stored.change,
        title=proof.request.title,
        state=proof.state,
        packet_digest=proof.packet.digest if proof.packet else None,
        signed_by=[signature.principal for signature in proof.in_force] if signers else [],
        signers_checked=signers is not None,
    )


def _require_runnable(stored: StoredChange) -> None:
    """A replay installs PostgreSQL and writes out a dbt project, both as the bundle says."""
    evidence, entry = stored.need(Evidence), replayed_entry(stored)
    if evidence.postgres_major not in SUPPORTED:
        raise Refused(f"It asks for PostgreSQL {evidence.postgres_major}, which is not supported.")
    if SNAPSHOT not in entry.attachments:
        raise Tampered(f"The {entry.stage} of {stored.change} lacks an attachment.")
    if project := stored.store.attachment(entry, SNAPSHOT, Snapshot).dbt:
        names = [*project.files, *(stored.store.rows_of(entry) or Rows()).seeds]
        names += [c.path for c in evidence.consumers if c.origin == "dbt" and c.path]
        names += [evidence.dbt.model_path, evidence.dbt.test_path] if evidence.dbt else []
        _require_confined(project, names)
        log.info("The bundle holds a dbt project, whose Jinja runs on this machine")


def _require_confined(project: DbtProject, paths: list[str]) -> None:
    for path in (*paths, *_folders_named_in(project)):
        if path.startswith(("/", "~")) or ".." in path.split("/") or "\0" in path:
            raise Tampered(f"Its dbt project names {path[:200]!r}, which is outside the project.")
    for name in project.env:
        if _STEERING.fullmatch(name) or not name.isidentifier():
            raise Refused(f"Its dbt project sets {name[:100]!r}, which a bundle may not.")


def _folders_named_in(project: DbtProject) -> Iterator[str]:
    """The folders that a dbt project and its packages name for dbt to read."""
    try:
        for name in {PROJECT_FILE, *(n for n in project.files if n.endswith(f"/{PROJECT_FILE}"))}:
            for key, value in yaml.safe_load(project.files[name]).items():
                if key.endswith("-paths") or key == "packages-install-path":
                    for folder in value if isinstance(value, list) else [value]:
                        if "{" in folder:
                            raise Tampered(f"Its dbt project computes the folder of {key}.")
                        yield str(folder)
    except (KeyError, TypeError, AttributeError, yaml.YAMLError):
        raise Tampered(f"Its {PROJECT_FILE} cannot be read.") from None
