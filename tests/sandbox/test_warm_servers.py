"""A server that the tests use again keeps nothing of the test before."""

from contextlib import closing

import pytest
from support.warm_servers import WarmServers

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.programs import postgresql


@pytest.fixture
def take():
    installation = postgresql.locate(postgresql.default_major())
    with closing(WarmServers()) as servers:
        yield lambda: servers.take(installation, 60)


def test_databases_roles_and_sessions_are_gone(take):
    first = take()
    with first.connect("postgres", admin=True) as left_open:
        left_open.execute("CREATE ROLE someone")
        left_open.execute("CREATE DATABASE something OWNER someone")
        first.stop()
        with pytest.raises(EnvironmentFailure):
            left_open.execute("SELECT 1")
    again, beside = take(), take()
    assert again is first and beside is not first
    with again.connect("postgres", admin=True) as admin:
        admin.execute("CREATE ROLE someone")
        admin.execute("CREATE DATABASE something")
    again.stop()
    beside.stop()


def test_a_server_that_cannot_be_made_as_new_is_stopped(take):
    server = take()
    with server.connect("postgres", admin=True) as admin:
        admin.execute("ALTER ROLE ALL SET work_mem = '5MB'")
    server.stop()
    assert not server.directory.exists()
