"""The empty cluster is shared between runs, and never believed once it is damaged."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.sandbox.cluster import empty_cluster
from rehearsal_pipeline.sandbox.server import Server


@pytest.fixture
def installation(monkeypatch, tmp_path):
    found = postgresql.locate(postgresql.default_major())
    monkeypatch.setenv("REHEARSAL_CACHE", str(tmp_path))
    return found


def work_mem(installation):
    server = Server(installation, 60)
    try:
        return server.admin().value("SHOW work_mem")
    finally:
        server.stop()


def test_runs_share_it_and_make_it_again_after_damage(installation, tmp_path):
    (tmp_path / f".{'0' * 32}.draft").write_bytes(b"of a run that was killed")
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work_mem, [installation] * 2)) == ["4MB", "4MB"]
    archive = empty_cluster(installation, Path(tempfile.gettempdir()))
    assert list(tmp_path.iterdir()) == [archive]
    made, whole = archive.stat().st_mtime_ns, archive.read_bytes()
    assert work_mem(installation) == "4MB"
    assert archive.stat().st_mtime_ns == made
    would_still_start = whole.replace(b"#work_mem = 4MB", b" work_mem = 5MB")
    assert would_still_start != whole
    for damaged in (would_still_start, whole[: len(whole) // 2]):
        archive.write_bytes(damaged)
        assert work_mem(installation) == "4MB"
