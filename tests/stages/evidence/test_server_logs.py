"""Logs that a real server wrote, in each of its formats."""

import gzip
import random
import time
from contextlib import suppress

import psycopg
import pytest
from support.databases import running_server
from support.project import rename, run_until, settings_for

from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.files import server_log
from rehearsal_pipeline.sql.files.server_log import is_log_file, read_log
from rehearsal_pipeline.stages.context_diff import find_drift

SCHEMA = """
    CREATE ROLE web LOGIN; CREATE ROLE batch LOGIN;
    CREATE TABLE orders (id int PRIMARY KEY, total numeric, note text);
    GRANT ALL ON orders TO web, batch;
"""
BY_NOTE = "SELECT total\nFROM orders WHERE note = $1"
BY_IDS = "SELECT id FROM orders WHERE id IN ($1)"
INSERT = "INSERT INTO orders (id, note) VALUES ($1, $2)"
EXPECTED = {
    BY_NOTE: (3, {"web"}, {"orders#show /orders/:id", "/users…"}),
    BY_IDS: (4, {"web", "batch"}, set()),
    INSERT: (2, {"batch"}, set()),
}
FORMATS = ("log", "csv", "json")
RENAME = rename("public.orders")


def workload(database):
    with database.connect("web") as web:
        tags = "/*action='show',controller='orders',route='%2Forders%2F%3Aid',user='SECRET'*/"
        web.execute(BY_NOTE.replace("$1", "'SECRET\n\"it''s\",\n2030-01-01 LOG:  x' ") + tags)
        web.execute(BY_NOTE.replace("$1", r"E'\'SECRET' /*route='/users/SECRET'*/"))
        web.execute(BY_NOTE.replace("$1", "%s"), ["SECRET\nSECRET"], prepare=True)
        for ids in ("4711", "4711, 4712", "4713, 4712, 4711"):
            web.execute(f"BEGIN; {BY_IDS.replace('$1', ids)}; COMMIT")
        with suppress(psycopg.errors.SyntaxError):
            web.execute("SELECT SECRET FROM FROM orders")
        with suppress(psycopg.errors.UndefinedColumn):
            web.execute('SELECT total FROM orders WHERE note = "SECRET"')
    with database.connect("batch") as batch:
        batch.execute(BY_IDS.replace("$1", "4711"))
        batch.execute("INSERT INTO orders (id, note) VALUES (4711, $$SECRET$$)")
        rows = ", ".join(f"({number}, 'SECRET')" for number in range(3000))
        batch.execute(f"INSERT INTO orders (id, note) VALUES {rows}")


@pytest.fixture(scope="module")
def logs():
    """For each of the two settings that log statements, the bytes of each format."""
    options = [
        "logging_collector=on",
        "log_destination=stderr,csvlog,jsonlog",
        "log_filename=server.log",
        "log_line_prefix=%m [%p] %q%u@%d ",
    ]
    found = {}
    with running_server(max(postgresql.default_major(), 15), *options) as server:
        server.execute(SCHEMA)
        files = {name: server.folder / f"data/log/server.{name}" for name in FORMATS}
        for setting in ("log_statement = 'all'", "log_min_duration_statement = 0"):
            starts = {
                name: path.stat().st_size if path.exists() else 0 for name, path in files.items()
            }
            server.execute("TRUNCATE orders")
            for role in ("web", "batch"):
                server.execute(f"ALTER ROLE {role} RESET ALL; ALTER ROLE {role} SET {setting}")
            workload(server)
            with suppress(psycopg.errors.UndefinedColumn):
                server.execute("SELECT the_end")
            while not all(b"SELECT the_end" in files[f].read_bytes()[starts[f] :] for f in FORMATS):
                time.sleep(0.02)
            found[setting] = {name: files[name].read_bytes()[starts[name] :] for name in FORMATS}
    return found


@pytest.fixture
def written(logs):
    return logs["log_statement = 'all'"]


def read(folder, data):
    (folder / "postgresql").write_bytes(data)
    assert is_log_file(folder / "postgresql")
    return read_log(folder / "postgresql")


def shapes(log):
    return {sql: (shape.calls, shape.roles, shape.callers) for sql, shape in log.shapes.items()}


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(
    "as_saved",
    [
        bytes,
        gzip.compress,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
    ],
)
def test_each_shape_is_read_once_with_its_count_roles_and_callers(tmp_path, logs, kind, as_saved):
    for formats in logs.values():
        log = read(tmp_path, as_saved(formats[kind]))
        assert (shapes(log), log.unread_lines) == (EXPECTED, 0)


def test_formats_may_be_mixed_with_each_other_and_with_other_text(tmp_path, written):
    log = read(tmp_path, b"GET /orders 200\n\xff\n".join(written.values()))
    assert {sql: shape.calls for sql, shape in log.shapes.items()} == {
        sql: 3 * calls for sql, (calls, _, _) in EXPECTED.items()
    }
    assert (log.unread_lines, log.unread_words) == (4, set())


@pytest.mark.parametrize("kind", FORMATS)
def test_a_cut_log_gives_no_half_statement_and_no_value(tmp_path, written, kind):
    data, chance = written[kind], random.Random(1)
    first = data.index(b"FROM orders WHERE note")
    start = read(tmp_path, data[: first + len("FROM orders")])
    assert (start.shapes, "orders" in start.unread_words) == ({}, True)
    for cut in (chance.randrange(first, data.index(b"FROM FROM")) for _ in range(30)):
        # At the end of a line, nothing shows that stderr's record went on.
        assert read(tmp_path, data[:cut].rstrip(b"\n")).shapes.keys() <= EXPECTED.keys()
    rest = read(tmp_path, data[first:])
    assert rest.shapes.keys() == EXPECTED.keys()
    assert rest.unread_lines and "orders" in rest.unread_words


def test_an_archive_that_is_cut_is_read_as_far_as_it_goes(tmp_path, written):
    packed = gzip.compress(written["log"])
    cut = read(tmp_path, packed[:-500])
    assert (BY_NOTE in cut.shapes, cut.unread_lines > 0, cut.may_hide_anything) == (
        True,
        True,
        False,
    )
    assert read(tmp_path, packed[:-8] + bytes(8)).may_hide_anything


def test_statements_that_differ_in_more_than_values_are_kept_apart(tmp_path):
    texts = [
        "SELECT a1 FROM t",
        "SELECT a2 FROM t",
        'SELECT "1" FROM t',
        'SELECT "2" FROM t',
        r"SELECT E'\'', a, '' FROM t",
        r"SELECT E'\'', b, '' FROM t",
        "SELECT $x1$'$x1$, c, '' FROM t",
        "SELECT $x1$'$x1$, d, '' FROM t",
        "SELECT f(1) FROM t",
        "SELECT f(1, 1) FROM t",
        "SELECT /* /* */ ' */ e, '' FROM t",
        "SELECT /* /* */ ' */ g, '' FROM t",
    ]
    log = read(tmp_path, "".join(f"LOG:  statement: {text}\n" for text in texts).encode())
    assert len(log.shapes) == len(texts)


def test_a_login_that_switches_roles_is_not_taken_for_the_role(tmp_path):
    lines = ["SET LOCAL ROLE anon", "SELECT a FROM t"]
    log = read(tmp_path, "".join(f"user=api,db=d LOG:  statement: {s}\n" for s in lines).encode())
    assert log.shapes["SELECT a FROM t"].roles == {None}


def test_statements_past_the_limit_count_as_unread(tmp_path, written, monkeypatch):
    monkeypatch.setattr(server_log, "MAX_SHAPES", 1)
    log = read(tmp_path, written["log"])
    assert list(log.shapes) == [BY_NOTE]
    assert log.unread_lines and "orders" in log.unread_words


def test_a_log_shows_what_breaks_without_a_value_and_its_growth_is_no_drift(tmp_path, written):
    (tmp_path / "a.log").write_bytes(b"starting\n" + written["log"])
    settings = settings_for(tmp_path, SCHEMA).model_copy(update={"queries": ("a.log",)})
    proof = check_change("ALTER TABLE orders RENAME total TO amount", settings)
    shown = summary(proof)
    [broken] = [c for c in shown["consumers"] if c["effect"] != "unaffected"]
    assert (broken["effect"], broken["calls"], broken["roles"]) == ("breaks", 3, ["web"])
    assert "orders#show /orders/:id" in broken["label"]
    assert "1 line of a.log could not be read." in shown["remarks"]
    assert [gap for gap in proof.evidence.gaps if gap.severity != "blind_spot"] == []
    everything = render_page(proof) + repr(proof) + repr(shown)
    assert "SECRET" not in everything.upper().replace("SECRETS", "")

    more = b"".join(written.values()).replace(b"orders',", b"carts',")
    (tmp_path / "a.log").write_bytes(more + f"batch@d LOG:  statement: {INSERT}\n".encode())
    assert find_drift(proof, settings).differences == ()
    (tmp_path / "a.log").write_bytes(more + b"LOG:  statement: SELECT max(total) FROM orders\n")
    assert find_drift(proof, settings).differences


def test_what_is_unread_and_may_use_the_table_is_missing_evidence(tmp_path, written):
    block = b"LOG:  statement: DO $$BEGIN PERFORM total FROM orders WHERE note = 'x'; END$$\n"
    (tmp_path / "a.log").write_bytes(written["log"] + block)
    settings = settings_for(tmp_path, SCHEMA).model_copy(update={"queries": ("a.log",)})
    proof = run_until("impact", RENAME, settings)
    [gap] = [gap for gap in proof.evidence.gaps if gap.severity == "missing"]
    assert "has lines that could not be read" in in_words(gap.text)


def test_a_statement_is_judged_as_the_role_that_sent_it(tmp_path, written):
    (tmp_path / "a.log").write_bytes(written["log"])
    (tmp_path / "up.sql").write_text("REVOKE ALL ON orders FROM batch;")
    settings = settings_for(tmp_path, SCHEMA).model_copy(update={"queries": ("a.log",)})
    proof = check_change(str(tmp_path / "up.sql"), settings)
    texts = {consumer.id: consumer.definition for consumer in proof.evidence.consumers}
    assert {texts[finding.id]: finding.effect for finding in proof.impact.findings} == {
        BY_NOTE: "unaffected",
        BY_IDS: "breaks",
        INSERT: "breaks",
    }
