"""How an MCP server is named, and what is refused before one is reached."""

import shlex
import sys

import pytest
from support.loopback_http import serving
from support.project import cli
from support.repositories import commit, write

from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.stages.evidence.sources import open_catalog
from rehearsal_pipeline.workspace.settings import Settings, load_settings

FIRST = {"db/V1__orders.sql": "CREATE TABLE orders (id bigint PRIMARY KEY);"}
SECOND = {"db/V2__note.sql": "ALTER TABLE orders ADD note text;"}


@pytest.mark.parametrize(
    "setting",
    [
        "mcp:",
        "mcp:server 'hunter2",
        "mcp:./server hunter2",
        "mcp:DATAHUB_GMS_TOKEN=hunter2 server",
        "mcp+http://127.0.0.1/mcp?token=hunter2",
        "mcp+http://me:hunter2@127.0.0.1/mcp",
        "mcp+http://127.0.0.1:hunter2/mcp",
        "mcp+ftp://127.0.0.1/hunter2",
    ],
)
def test_a_malformed_setting_is_refused_without_being_shown(setting):
    with pytest.raises(InvalidInput, match="of an MCP server is") as raised:
        open_catalog(Settings(catalog=setting))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("line", ["write_back = true", 'kafka = { "group.id" = "rehearsal" }'])
def test_write_back_and_the_change_log_are_refused_with_the_settings(tmp_path, line):
    write(tmp_path, {"rehearsal.toml": f'{line}\ncatalog = "mcp:server"'})
    with pytest.raises(InvalidInput, match=f"{line.split()[0]} is invalid: DataHub's MCP server"):
        load_settings(tmp_path / "rehearsal.toml")


def test_the_sensor_does_not_take_its_url_for_datahubs():
    assert not Settings(catalog="mcp+http://127.0.0.1/mcp").has_live_catalog


def test_the_extra_is_named_when_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(EnvironmentFailure, match=r"\.\[mcp\]"):
        open_catalog(Settings(catalog="mcp:server"))


def python(code):
    return "mcp:" + shlex.join([sys.executable, "-c", code])


@pytest.mark.parametrize(
    "code", ["raise SystemExit('hunter2')", "print('hunter2'); import sys; sys.stdin.read()", None]
)
def test_a_command_that_fails_or_stays_silent_stops_the_run(tmp_path, code, capfd, caplog):
    setting = python(code) if code else f"mcp:{tmp_path}/absent hunter2"
    with pytest.raises(EnvironmentFailure, match="failed to connect") as raised:
        open_catalog(Settings(catalog=setting, catalog_timeout=0.25))
    assert "hunter2" not in str(raised.value) + "".join(capfd.readouterr()) + caplog.text


@pytest.mark.parametrize(
    ("answer", "why"),
    [(b"HTTP/1.0 404 No\r\n\r\n", "answered 404"), (b"HTTP/1.0 200 OK\r\n\r\n<p>", "no usable")],
)
def test_a_url_that_is_no_mcp_server_stops_the_run(answer, why):
    with serving(answer) as server, pytest.raises(EnvironmentFailure, match=why):
        open_catalog(Settings(catalog=f"mcp+{server.url}/mcp", catalog_timeout=0.5))


def leaving(mark):
    """Settings whose server only shows that it was run."""
    return {"rehearsal.toml": f"catalog = '''{python(f'open({str(mark)!r}, chr(119))')} '''"}


def test_since_runs_the_command_of_the_base_branch_and_not_that_of_the_pull_request(tmp_path):
    project = tmp_path / "project"
    commit(project, FIRST | leaving(tmp_path / "base"))
    write(project, SECOND | leaving(tmp_path / "pull"))
    cli(project, "check", "db", "--since", "main")
    assert ((tmp_path / "base").exists(), (tmp_path / "pull").exists()) == (True, False)


@pytest.mark.parametrize("is_link", [False, True])
def test_since_refuses_a_server_that_only_the_pull_request_names(tmp_path, is_link):
    project = tmp_path / "project"
    commit(project, FIRST | ({"rehearsal.toml": ""} if is_link else {}))
    write(project, SECOND | leaving(tmp_path / "pull"))
    if is_link:
        (project / "rehearsal.toml").rename(project / "other.toml")
        (project / "rehearsal.toml").symlink_to("other.toml")
    done = cli(project, "check", "db", "--since", "main")
    assert (done.returncode, (tmp_path / "pull").exists()) == (2, False)
    assert "names a server in" in done.stderr
