"""Keep the readable copy of a change up to date: its seven artifacts and its report."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.model.files import write_atomically
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.packet import ARTIFACTS
from rehearsal_pipeline.report.offer import SAFE_SQL, UNDO_SQL, offered_files
from rehearsal_pipeline.report.page import REPORT, render_page
from rehearsal_pipeline.report.stopped_script import handed_out
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

_STAMP = b"\n<!-- Written by Rehearsal: "
_NUMBERED = re.compile(r"\d{1,5}(-.*)?")


def is_ours(workspace: Workspace, copy: Path) -> bool:
    """Whether the file is byte for byte something that Rehearsal wrote."""
    return workspace.copies.is_ours(copy)


def publish(workspace: Workspace, change: str) -> Proof:
    stored = StoredChange(workspace, change)
    proof, folder = stored.proof(), workspace.out_folder(change)
    workspace.copies.note_written(change, len(stored.entries))
    artifacts = handed_out(proof)
    for name, text in artifacts.items():
        if text != proof.artifacts.get(
            name
        ):  # so that the copy is known for ours, as the report is
            workspace.store.objects.put(name, text.encode())
    for name in ARTIFACTS:
        copy = folder / name
        if copy.exists() and not is_ours(workspace, copy):
            continue  # somebody's edit: the gates report it, and it is not ours to destroy
        if name in artifacts:
            write_atomically(copy, artifacts[name].encode())
        else:
            copy.unlink(missing_ok=True)
    page = render_page(proof).encode()
    workspace.store.objects.put(REPORT, page)
    write_atomically(folder / REPORT, page)
    return proof


def export(proof: Proof, folder: Path) -> None:
    """Write to `--out`. Nothing is touched if a file that is not ours stands in the way."""
    texts = handed_out(proof) | offered_files(proof)
    files = {name: text.encode() for name, text in texts.items()}
    files = {REPORT: _stamped(render_page(proof).encode(), files), **files}
    with _writing_to(folder):
        ours = _exported(folder)
        for name, data in files.items():
            path = folder / name
            if path.is_symlink():
                raise InvalidInput(f"{path} is a symbolic link. Remove it, or give another --out.")
            if path.exists() and path not in ours and _content(path) != data:
                raise InvalidInput(
                    f"{path} was not written by Rehearsal, or has been edited since. "
                    "Move it away, or give another --out."
                )
        clear_exports(folder)
        for name, data in files.items():  # the report first, as it vouches for the others
            write_atomically(folder / name, data)


def clear_exports(folder: Path) -> None:
    """Remove what `export` wrote to the folder and its numbered subfolders, unless edited since."""
    with _writing_to(folder):
        for path in _exported(folder):
            path.unlink()
        for inner in sorted(folder.iterdir()) if folder.is_dir() else ():
            if _NUMBERED.fullmatch(inner.name) and not inner.is_symlink() and _exported(inner):
                clear_exports(inner)
                if not any(inner.iterdir()):
                    inner.rmdir()


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        if folder.is_symlink():
            raise InvalidInput(f"{folder} is a symbolic link. Give --out the folder itself.")
        if folder.exists() and not folder.is_dir():
            raise InvalidInput(f"--out needs a folder, and {folder} is a file.")
        yield
    except OSError as error:
        raise EnvironmentFailure(f"Cannot write to {folder}: {error.strerror}.") from error


def _stamped(page: bytes, files: Mapping[str, bytes]) -> bytes:
    """An export has no store to remember it, so its report ends with the digest of each file."""
    listed = "".join(f"{_entry(name, data)} " for name, data in files.items())
    return page + _STAMP + listed.encode() + _ending(page)


def _ending(page: bytes) -> bytes:
    return f"{_entry(REPORT, page)} -->\n".encode()


def _entry(name: str, data: bytes) -> str:
    return f"{name}={digest_of(data)}"


def _exported(folder: Path) -> list[Path]:
    """The files that are still as an export left them. The report comes last."""
    page, _, stamp = (_content(folder / REPORT) or b"").rpartition(_STAMP)
    listed = stamp.decode(errors="replace").split()
    contents = {name: _content(folder / name) for name in (*ARTIFACTS, SAFE_SQL, UNDO_SQL)}
    contents[REPORT] = page if stamp.endswith(_ending(page)) else None
    return [
        folder / name
        for name, data in contents.items()
        if data is not None and _entry(name, data) in listed
    ]


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() and not path.is_symlink() else None
