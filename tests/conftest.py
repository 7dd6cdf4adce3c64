import json
import os
import runpy
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from filelock import FileLock
from support import every_state
from support.browsing import browser  # noqa: F401
from support.databases import Database, running_server  # noqa: F401
from support.forking import ForkedDbtWorker
from support.project import PROVE, Project

from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.sandbox.pool import Pool, reusing_servers
from rehearsal_pipeline.sandbox.server import Server

pytest.register_assert_rewrite("support.migration_cases")

TESTS = Path(__file__).parent
MARKERS_BY_FOLDER = {
    "unit": "unit",
    "sandbox": "fresh_servers",
    "integrations/datahub": "datahub",
    "integrations/dbt": "dbt",
    "integrations/forge": "forge",
    "integrations/scale": "scale",
}
# Workers take whole files in this order, so that none starts a long one when the others are done.
SLOW_FIRST = ("integrations/scale", "defs", "integrations/dbt", "monitor", "operations", "cli")

# The tests must never read the database or the store of whoever runs them.
for _name in list(os.environ):
    kept = _name in ("REHEARSAL_CACHE", "REHEARSAL_PG_PATH", "REHEARSAL_SHARED")
    if _name.startswith(("REHEARSAL_", "PG", "DAGSTER_")) and not kept:
        del os.environ[_name]

os.environ["REHEARSAL_SCHEMA_CACHE"] = ""  # nor leave their schemas with that person's

STARTUP = TESTS / "support" / "startup"
runpy.run_path(str(STARTUP / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), os.getenv("PYTHONPATH")]))


def _not_in_words(message):
    raise TypeError(f"The message {message.code} was used as text, without in_words().")


Message.__str__ = _not_in_words


def pytest_addoption(parser):
    parser.addoption("--datahub", help="a real DataHub for test_any_datahub.py to write to")
    parser.addoption("--effects-only", action="store_true", help="stop each case after `impact`")
    parser.addoption(
        "--pg", type=int, action="append", help="a PostgreSQL major version for the cases"
    )
    parser.addoption("--every", type=int, default=1, help="take only every Nth of the cases")
    parser.addoption(
        "--fresh-servers", action="store_true", help="reuse no sandbox server, and fork no dbt"
    )


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        for folder, marker in MARKERS_BY_FOLDER.items():
            if item.path.is_relative_to(TESTS / folder):
                item.add_marker(marker)
    items.sort(key=_place_in_queue)


def _place_in_queue(item):
    for place, folder in enumerate(SLOW_FIRST):
        if item.path.is_relative_to(TESTS / folder):
            return place
    return len(SLOW_FIRST)


def _no_server(*_):
    pytest.fail("A test in tests/unit may not use a server. Move it to the folder of its subject.")


def pytest_runtest_setup(item):
    needs_a_server = {"server", "server_18", "planned", "verified", "states"} & set(
        item.fixturenames
    )
    if needs_a_server and item.get_closest_marker("unit"):
        _no_server()


@pytest.fixture(scope="session")
def _warm_servers():
    with closing(Pool()) as servers:
        yield servers


@pytest.fixture(autouse=True)
def _sandbox_servers(request, _warm_servers):
    """No server for a unit test, new ones for a test that asks, and used ones for the rest."""
    marked = request.node.get_closest_marker
    # Apart from the test's own patches, which it may undo.
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        if marked("unit"):
            patch.setattr(Server, "__init__", _no_server)
            # Nor can a child process start one, without a cache to keep its files in.
            patch.setenv("REHEARSAL_CACHE", f"{os.devnull}/no-server-in-unit-tests")
        elif not (marked("fresh_servers") or request.config.getoption("--fresh-servers")):
            stack.enter_context(reusing_servers(_warm_servers))
            patch.setattr("rehearsal_pipeline.dbt.runner.worker", ForkedDbtWorker())
        yield


@pytest.fixture
def hub(monkeypatch):
    from support.loopback_datahub import LoopbackDataHub  # DataHub's SDK is slow to import

    # The loopback server's index is never behind.
    monkeypatch.setattr("rehearsal_pipeline.catalog.client.server.REFRESH_SECONDS", 0)
    with LoopbackDataHub() as server:
        monkeypatch.setenv("DATAHUB_GMS_TOKEN", server.token)
        yield server


@pytest.fixture
def served(shop, hub):
    """The shop, with its catalog on the loopback server."""
    for path in sorted(shop.root.glob("catalog/*.json")):
        hub.load(json.loads(path.read_text()))
    shop.edit("rehearsal.toml", 'catalog = "catalog"', f'catalog = "{hub.url}"')
    return shop


@pytest.fixture(scope="session")
def _stages(tmp_path_factory):
    """The shop at each point of its life, made once for all workers and copied for each test."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent

    def make(stage):
        draft = tmp_path_factory.mktemp("draft") / "shop"
        if stage == "new":
            return Project.create(draft)
        if stage == "every_state":
            project = at("planned").copy(draft)
            every_state.make(project)
            return project
        if stage == "planned":
            project = at("new").copy(draft)
            project.plan()
            return project
        project = at("planned").copy(draft)
        project.sign()
        project.run(*PROVE)
        return project

    def at(stage):
        folder = root / f"shop-{stage}"
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                make(stage).root.rename(folder)
        return Project(folder)

    return at


@pytest.fixture
def shop(_stages, tmp_path):
    return _stages("new").copy(tmp_path / "shop")


@pytest.fixture
def planned(_stages, tmp_path):
    return _stages("planned").copy(tmp_path / "shop")


@pytest.fixture
def verified(_stages, tmp_path):
    return _stages("verified").copy(tmp_path / "shop")


@pytest.fixture
def states(_stages, tmp_path):
    return every_state.States.open(_stages("every_state").root).copy(tmp_path / "shop")


@pytest.fixture(scope="session")
def server():
    with running_server(postgresql.default_major()) as database:
        yield database


@pytest.fixture(scope="session")
def server_18():
    with running_server(18) as database:
        yield database


@pytest.fixture
def database(server):
    return server.another()
