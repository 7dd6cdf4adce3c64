"""Digests of the inputs of evidence and a packet, apart from the catalog."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import rehearsal_pipeline
from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.stages.evidence.queries.query_files import query_files
from rehearsal_pipeline.stages.evidence.queries.query_log import logged_shapes, unread_statements
from rehearsal_pipeline.stages.evidence.sources import Read
from rehearsal_pipeline.workspace.settings import Settings, load_policy


def of_sources(read: Read) -> str:
    parts: list[object] = [read.dump.named_major, read.dump.locale, read.dump.roles]
    parts += [read.dump.extensions, read.dump.schema, read.dump.rows, read.dump.omissions]
    if read.live:  # without call counts and row estimates, which are in no digest
        _, facts = read.live
        log = facts.query_log
        parts += [facts.database, facts.user, facts.unreadable, facts.dependents, facts.subscribed]
        if log:
            parts += [sorted(logged_shapes(log)), unread_statements(log)]
            parts += [log.lacks_grant, log.evicted, log.lost_texts, log.untracked, log.is_standby]
    return digest_of(repr(parts).encode())


def of_files(settings: Settings) -> str:
    """Covers the query files, the dbt project, the policy, the settings and Rehearsal itself."""
    files = query_files(settings)
    parts: list[object] = [_of_program(), settings, load_policy(settings), files]
    parts += [(path.stat().st_size, path.stat().st_mtime_ns) for path in files.unread.values()]
    if settings.dbt:
        from rehearsal_pipeline.dbt.project import read_project

        parts.append(
            read_project(settings.path(settings.dbt), settings.dbt_adapter, settings.dbt_env)
        )
    return digest_of(repr(parts).encode())


@cache
def _of_program() -> str:
    libraries = sorted(f"{library.name} {library.version}" for library in distributions())
    return digest_of(repr([libraries, *_own_files()]).encode())


def _own_files() -> Iterator[str]:
    for path in sorted(Path(rehearsal_pipeline.__file__).parent.rglob("*")):
        if path.suffix in (".py", ".j2", ".sql"):
            yield digest_of(path.read_bytes())
