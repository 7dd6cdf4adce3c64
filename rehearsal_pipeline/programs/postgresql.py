"""PostgreSQL's programs, in the version that the source runs."""

import logging
import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.programs import conda

log = logging.getLogger(__name__)

SUPPORTED = range(13, 19)
FIRST_WITH_SECURITY_INVOKER = 15
DEFAULT_MAJOR = 17
_USUAL_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql@*/bin",
    "usr/local/opt/postgresql@*/bin",
)
_CONDA_PACKAGES = {"vector": "pgvector", "postgis": "postgis", "postgis_topology": "postgis"}


@dataclass(frozen=True)
class Installation:
    bin: Path
    major: int

    def has_extension(self, name: str) -> bool:
        return self.control_file(name) is not None

    def control_file(self, extension: str) -> Path | None:
        root = self.bin.parent
        shares = (root / "share", root / "share/postgresql", f"/usr/share/postgresql/{self.major}")
        paths = (Path(share, "extension", f"{extension}.control") for share in shares)
        return next(filter(os.path.exists, paths), None)


def server_user() -> dict[str, Any]:
    """Arguments for `subprocess` that drop root, since PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@cache
def _installation(directory: Path) -> Installation | None:
    """None unless the server's user can really run what is there."""
    if not all((directory / name).exists() for name in ("postgres", "initdb", "pg_dump")):
        return None
    try:
        command = [str(directory / "postgres"), "--version"]
        output = subprocess.check_output(command, text=True, cwd="/", **server_user())
    except (OSError, subprocess.CalledProcessError):
        return None
    version = re.search(r"\) (\d+)", output)
    return Installation(directory, int(version[1])) if version else None


def _on_this_machine() -> list[Installation]:
    if (listed := os.environ.get("REHEARSAL_PG_PATH")) is not None:
        directories = [Path(part) for part in listed.split(os.pathsep) if part]
    else:
        on_path = shutil.which("postgres")
        directories = [Path(on_path).resolve().parent] if on_path else []
        directories += sorted(p for place in _USUAL_PLACES for p in Path("/").glob(place))
    return [found for directory in directories if (found := _installation(directory))]


def default_major() -> int:
    """For a source that names no supported version."""
    majors = [found.major for found in _on_this_machine() if found.major in SUPPORTED]
    return max((m for m in majors if m >= FIRST_WITH_SECURITY_INVOKER), default=DEFAULT_MAJOR)


def locate(major: int, extensions: Collection[str] = ()) -> Installation:
    """Installed binaries when they fit, and otherwise conda-forge's."""
    extras = [name for name in extensions if name in _CONDA_PACKAGES]
    local = [found for found in _on_this_machine() if found.major == major]
    for found in local:
        if all(map(found.has_extension, extras)):
            return found
    if extras:
        try:
            return _from_conda(major, sorted({_CONDA_PACKAGES[name] for name in extras}))
        except EnvironmentFailure as error:
            log.info("%s Going on without %s.", error, ", ".join(extras))
    return local[0] if local else _from_conda(major, [])


def nearest(major: int, extensions: Collection[str] = ()) -> Installation:
    """Like `locate`, but settles for a later installed version when nothing can be fetched."""
    try:
        return locate(major, extensions)
    except EnvironmentFailure:
        later = [found for found in _on_this_machine() if major < found.major <= SUPPORTED[-1]]
        if not later:
            raise
        return min(later, key=lambda found: found.major)


def _from_conda(major: int, packages: list[str]) -> Installation:
    name = "-".join([f"postgresql-{major}", *packages])
    prefix = conda.install(name, [f"postgresql {major}.*", *packages])
    if found := _installation(prefix / "bin"):
        return found
    raise EnvironmentFailure(
        f"The PostgreSQL in {prefix} cannot be run by the sandbox's user. "
        "Set REHEARSAL_CACHE to a folder that every user may read."
    )
