"""Install conda-forge's build of a program into the cache, once."""

import asyncio
import logging
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import platformdirs
from filelock import FileLock

from rehearsal_pipeline.model.errors import EnvironmentFailure

log = logging.getLogger(__name__)


def cache_directory() -> Path:
    if configured := os.environ.get("REHEARSAL_CACHE"):
        directory = Path(configured).absolute()
    elif os.geteuid() == 0:
        # The server drops to another user, who cannot see into root's home.
        directory = platformdirs.site_cache_path("rehearsal")
    else:
        directory = platformdirs.user_cache_path("rehearsal")
    if not directory.is_dir():
        directory.mkdir(parents=True, exist_ok=True)
        directory.chmod(0o755)
    return directory


def installed(name: str) -> Path | None:
    prefix = cache_directory() / name
    return prefix if (prefix / ".complete").exists() else None


def install(name: str, specs: Sequence[str]) -> Path:
    """The prefix that holds `specs`."""
    prefix = cache_directory() / name
    with FileLock(f"{prefix}.lock"):
        if installed(name):
            return prefix
        log.info("Installing %s from conda-forge into %s", ", ".join(specs), prefix)
        shutil.rmtree(prefix, ignore_errors=True)
        umask = os.umask(0o022)
        try:
            asyncio.run(_install(prefix, specs))
        except Exception as error:  # rattler's errors share no base class
            cause = str(error).strip().splitlines()[0]
            raise EnvironmentFailure(
                f"Cannot install {', '.join(specs)} from conda-forge: {cause}"
            ) from error
        finally:
            os.umask(umask)
        (prefix / ".complete").touch()
    return prefix


async def _install(prefix: Path, specs: Sequence[str]) -> None:
    import rattler

    downloads = prefix.parent / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
