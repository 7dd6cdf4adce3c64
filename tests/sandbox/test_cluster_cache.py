"""The cached cluster is shared between runs, and never believed once it is damaged."""

import shutil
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
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work_mem, [installation] * 2)) == ["4MB", "4MB"]
    cluster = empty_cluster(installation, Path(tempfile.gettempdir()))
    assert cluster.parent == tmp_path
    made = (cluster / "PG_VERSION").stat().st_mtime_ns
    assert work_mem(installation) == "4MB"
    assert (cluster / "PG_VERSION").stat().st_mtime_ns == made
    (cluster / "postgresql.auto.conf").write_text("work_mem = '5MB'")  # it would still start
    assert work_mem(installation) == "4MB"
    shutil.rmtree(cluster / "pg_notify")  # as an archive that keeps no empty folder does
    assert work_mem(installation) == "4MB"
