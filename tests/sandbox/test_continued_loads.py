"""A load that goes on from an earlier one leaves what a load from nothing does."""

import pytest
from support.sandboxes import contents_of, noting_loads, sandbox_of

from rehearsal_pipeline.model.records.evidence import Role
from rehearsal_pipeline.sandbox import server
from rehearsal_pipeline.sandbox.pool import reusing_servers

FIRST = """CREATE SCHEMA s; SET search_path = s;
    CREATE TABLE t (id serial PRIMARY KEY, a text COLLATE "xx_XX"); GRANT SELECT ON t TO reader;
    INSERT INTO t (a) VALUES ('x'); ALTER TABLE missing ADD a int;"""
NEXT = "CREATE TABLE u (id int REFERENCES s.t); GRANT SELECT ON u TO reader, writer;"


def loads_after(earlier, files, meanwhile=lambda sandbox: None):
    """The files that had to be loaded. The outcome has to be that of a new server."""
    with sandbox_of(*files) as sandbox:
        expected = contents_of(sandbox)
    with reusing_servers():
        with sandbox_of(*earlier) as sandbox:
            meanwhile(sandbox)
        with noting_loads() as loaded, sandbox_of(*files) as sandbox:
            assert contents_of(sandbox) == expected
    return loaded


def test_only_the_later_files_are_loaded():
    def work(sandbox):
        sandbox.add_role(Role(name="of_the_migration"))
        with sandbox.copy() as session:
            session.execute("GRANT ALL ON s.t TO of_the_migration")

    assert loads_after([FIRST], [FIRST, NEXT], work) == ["1.sql"]
    assert loads_after([FIRST, NEXT], [FIRST, NEXT]) == []


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (FIRST.replace("'x'", "'y'"), NEXT),
        (FIRST, "CREATE ROLE one BYPASSRLS"),
        (FIRST, "CREATE EXTENSION hstore"),
        (FIRST, "CREATE VIEW v AS SELECT current_setting('app.tenant')"),
    ],
    ids=["other rows", "a role", "an extension", "a setting"],
)
def test_all_are_loaded_if_the_start_would_differ(earlier, later):
    assert loads_after([earlier], [FIRST, later]) == ["0.sql", "1.sql"]


LEFT_IN_THE_SESSION = {
    "a temporary table": ("CREATE TEMP TABLE old (a int)", "CREATE TABLE t (LIKE old)"),
    "a statement": ("CREATE TABLE t (a int); PREPARE p AS INSERT INTO t VALUES (1)", "EXECUTE p"),
    "cached numbers": (
        """CREATE TABLE t (a int GENERATED ALWAYS AS IDENTITY (CACHE 9));
        INSERT INTO t DEFAULT VALUES""",
        "INSERT INTO t DEFAULT VALUES",
    ),
    "currval": (
        "CREATE TABLE t (a serial); INSERT INTO t DEFAULT VALUES",
        "INSERT INTO t VALUES (currval('t_a_seq'))",
    ),
    "a setting": (
        "SET app.env = 'x'",
        """DO $$ BEGIN
        IF current_setting('app.env', true) IS NULL THEN CREATE TABLE t (); END IF; END $$""",
    ),
    "the role's search path": (
        """CREATE SCHEMA app;
        DO $$ BEGIN EXECUTE format('ALTER ROLE %I SET search_path = app', current_user); END $$""",
        "CREATE TABLE t ()",
    ),
}


@pytest.mark.parametrize("name", LEFT_IN_THE_SESSION)
def test_no_file_meets_what_an_earlier_one_left_in_its_session(name):
    first, later = LEFT_IN_THE_SESSION[name]
    assert loads_after([first], [first, later]) == ["1.sql"]


def test_a_file_that_resets_its_settings_keeps_its_session():
    source = "CREATE TEMP TABLE old (a int); RESET ALL; RESET ROLE; CREATE TABLE t (LIKE old)"
    with sandbox_of(source) as sandbox:
        assert sandbox.omissions == []


def alter_the_original(sandbox):
    with sandbox.original() as session:
        session.execute("DELETE FROM s.t")


def alter_the_server(sandbox):
    with sandbox.copy() as session:
        session.execute("ALTER ROLE CURRENT_USER SET work_mem = '5MB'")


@pytest.mark.parametrize("work", [alter_the_original, alter_the_server])
def test_all_are_loaded_after_a_sandbox_that_left_a_trace(work):
    assert loads_after([FIRST], [FIRST, NEXT], work) == ["0.sql", "1.sql"]


def test_rows_that_turn_out_to_be_many_move_from_memory_to_the_disk(monkeypatch):
    monkeypatch.delenv("TMPDIR", raising=False)
    monkeypatch.setattr(server, "_SPARE_BYTES", 0)
    monkeypatch.setattr("rehearsal_pipeline.sandbox.load_plan._EMPTY_BYTES", 12 << 20)
    source = """CREATE TABLE t (a text); ALTER TABLE t ALTER a SET STORAGE EXTERNAL;
        INSERT INTO t SELECT repeat('x', {})"""
    with sandbox_of(source.format(1)) as sandbox:
        if not server._has_memory_to_spare(13 << 20):
            pytest.skip("/dev/shm is too small")
        assert sandbox.server.is_in_memory
    with sandbox_of(source.format(10_000_000)) as sandbox, sandbox.original() as session:
        assert not sandbox.server.is_in_memory
        assert session.value("SELECT sum(length(a)) FROM t") == "10000000"
