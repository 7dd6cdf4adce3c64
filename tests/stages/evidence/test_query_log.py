"""What `pg_stat_statements` shows, what it lacks, and what it must not pass on."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.databases import Database
from support.project import (
    ORDERS,
    check,
    check_impact,
    check_packet,
    deploy,
    effects,
    rename,
    request,
    run_until,
)

from rehearsal_pipeline.monitor import fingerprints
from rehearsal_pipeline.postgres.source import Source
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.redaction.logged import shape_of
from rehearsal_pipeline.stages.context_diff import find_drift
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.evidence.queries import log_gaps
from rehearsal_pipeline.stages.evidence.queries.query_log import logged_queries, unread_statements
from rehearsal_pipeline.stages.evidence.sources import read_sources
from rehearsal_pipeline.workspace.settings import Settings

HARMLESS = "SELECT id FROM shop.orders"
# pg_dump sends other queries for each kind of object.
OBJECTS = """
    CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE TYPE pair AS (a int); CREATE TYPE span AS RANGE (subtype = int);
    CREATE TABLE w (id int REFERENCES shop.orders, twice int GENERATED ALWAYS AS (id * 2) STORED)
      PARTITION BY LIST (id);
    CREATE TABLE c PARTITION OF w DEFAULT; CREATE TABLE "Bare" (); CREATE TABLE pg_payments (n int);
    CREATE VIEW v AS SELECT id FROM w; CREATE RULE r AS ON DELETE TO v DO INSTEAD NOTHING;
    CREATE FUNCTION unnest(pair) RETURNS int LANGUAGE sql AS 'SELECT 1';
    CREATE FUNCTION size_of(oid) RETURNS int LANGUAGE sql AS 'SELECT 1';
    CREATE AGGREGATE summed(int) (sfunc = int4pl, stype = int);
    CREATE POLICY p ON w USING (id > 0); CREATE STATISTICS s ON id, twice FROM c"""


@contextmanager
def running(major, *options, standby_of=None):
    """A server with settings of its own, which the tests' shared one cannot have."""
    programs, user = postgresql.locate(major).bin, postgresql.server_user()
    folder = tempfile.mkdtemp(prefix="rehearsal-test-", dir="/tmp")
    if user:
        os.chown(folder, user["user"], user["group"])

    def run(program, *arguments):
        command = [programs / program, "-D", f"{folder}/data", *arguments]
        subprocess.run(command, check=True, capture_output=True, cwd="/", **user)

    if standby_of:
        run("pg_basebackup", "-d", standby_of.dsn(), "-R", "-c", "fast", "--no-sync")
    else:
        run("initdb", "--no-sync", "-Upostgres", "-EUTF8", "--locale=C")
    given = ("listen_addresses=", "fsync=off", "shared_preload_libraries=pg_stat_statements")
    flags = " ".join(f"-c {option}" for option in (*given, *options))
    run("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", f"-k {folder} {flags}")
    try:
        found = Database(folder, "postgres", programs)
        if not standby_of:
            found.execute(f"CREATE EXTENSION pg_stat_statements; {ORDERS}")
        yield found
    finally:
        run("pg_ctl", "stop", "-m", "immediate")
        shutil.rmtree(folder)


@pytest.fixture
def live(database):
    database.execute(ORDERS)
    database.keep_log()
    database.execute(HARMLESS)
    return database


@contextmanager
def missing_evidence(folder, database):
    """A function that reads the log again, and gives what it is said to lack."""
    with collect_evidence(rename(), Settings(root=folder, source=(database.dsn(),))) as found:

        def texts(dsn=None):
            facts = Source(dsn or database.dsn()).facts()
            return " ".join(
                in_words(gap.text) for gap in log_gaps.of_log(facts, found.experiment.reach, [])
            )

        yield texts


def shapes(database):
    log = Source(database.dsn()).facts().query_log
    assert unread_statements(log) == []
    return {query.definition for query, _ in logged_queries(log, [SimpleNamespace(name="orders")])}


@pytest.mark.parametrize("major", postgresql.SUPPORTED)
def test_only_the_applications_statements_are_taken_from_the_log(major):
    theirs = {
        "SELECT total, utc_offset FROM shop.orders JOIN pg_timezone_names z ON z.name = note",
        "SELECT n FROM pg_payments",
        "WITH pg_x AS (SELECT total FROM shop.orders) SELECT * FROM pg_x",
        "SELECT size_of(oid) FROM pg_class",
        "SELECT unnest(CAST(ROW($1) AS pair))",
        "COPY shop.orders (total) TO STDOUT",
    }
    with running(major, "pg_stat_statements.track=all") as database:
        database.execute(OBJECTS)
        source = Source(database.dsn())
        for options in ((), ("--inserts",), ("--schema-only", "--create")):
            database.dump(*options)
        source.facts()
        source.invalid_indexes()
        script = "DO $rehearsal$ BEGIN PERFORM total FROM shop.orders; END $rehearsal$;"
        assert source.validate(f"{script} SELECT max(total) FROM shop.orders", 5) is None
        with source.sampler() as sampler:
            sampler.rows(("shop", "orders"), ["total"], 5, (["id"], [["1"]]))
        database.execute("SELECT 1; SELECT version(); SELECT count(*) FROM pg_stat_statements")
        assert shapes(database) == set()
        sent = ";".join(theirs).replace("$1", "7").replace("STDOUT", "stdout")
        assert database.psql(sent).returncode == 0
        assert shapes(database) == theirs


def test_a_views_text_is_a_consumer_only_if_it_is_sent_again(live):
    making = "CREATE VIEW shop.dues AS SELECT total FROM shop.orders"
    live.execute(making)
    assert shapes(live) == {HARMLESS}
    live.execute(f"DROP VIEW shop.dues; {making}")
    assert shapes(live) == {HARMLESS, "SELECT total FROM shop.orders"}


def test_counting_values_and_deploying_our_scripts_add_no_consumer(tmp_path, live):
    settings = {"source": (live.dsn(),), "count_values_in": ("shop.orders",)}
    check_impact(tmp_path, None, request=request("change_type", to="smallint"), **settings)
    deploy(
        live,
        check_packet(tmp_path, None, source=(live.dsn(),)),
        "migration",
        "validate",
        "rollback",
    )
    assert shapes(live) == {HARMLESS}


def test_statements_that_keep_their_values_or_join_a_catalog_are_judged(tmp_path, live):
    sent = {
        "joined": "SELECT total AS joined FROM shop.orders JOIN pg_timezone_names ON name = note",
        "kept": "SELECT total INTO TEMP kept FROM shop.orders WHERE note = 'hush' AND id > -9876",
        "ANALYZE": "VACUUM (ANALYZE) shop.orders (total)",
        "FORCE_QUOTE": "COPY shop.orders TO STDOUT (FORMAT csv, NULL 'hush', FORCE_QUOTE (total))",
        "STDIN": "COPY shop.orders (id) FROM STDIN WHERE total > 9876;\n\\.\n",
    }
    assert live.psql(";\n".join(sent.values())).returncode == 0
    proof = check(tmp_path, None, source=(live.dsn(),))
    found = {c.definition: effects(proof)[c.id] for c in proof.evidence.consumers if c.definition}
    assert found.pop(HARMLESS) == "unaffected"
    assert {word: [e for text, e in found.items() if word in text] for word in sent} == {
        word: ["breaks"] for word in sent
    }
    assert "hush" not in repr(proof)
    assert "9876" not in " ".join(found)


@pytest.mark.parametrize(
    ("logged", "shape"),
    [
        ("SELECT a FROM t WHERE b = 'x' AND c = $1", "SELECT a FROM t WHERE b = $2 AND c = $1"),
        ("SELECT $$x$$, $q$x$q$, E'\\'x', U&'x', B'1', X'f'", "SELECT $1, $2, $3, $4, $5, $6"),
        ("SELECT 'x'\n'y', é LIKE'x'OR true", "SELECT $1, é LIKE $2 OR true"),
        ("SELECT -5, a-5, -(5), .5, 1_000, 0x1F, 1e9", "SELECT $1, a-$2, -($3), $4, $5, $6, $7"),
        ("SELECT 'é', a FROM t GROUP BY 2 ORDER BY 2", "SELECT $1, a FROM t GROUP BY 2 ORDER BY 2"),
        ("SELECT DISTINCT ON (1) a, b FROM t GROUP BY ROLLUP (1, (1, 2)) ORDER BY 1 DESC", None),
        ("SELECT a::numeric(10,2), b::int[3], c::interval(3), current_timestamp(3) FROM t", None),
        ("SELECT * FROM f() AS t(a varchar(5), b float(8))", None),
        (
            "SELECT a[7] FROM t ORDER BY a + 7 LIMIT 7",
            "SELECT a[$1] FROM t ORDER BY a + $2 LIMIT $3",
        ),
        ("SELECT sum(a ORDER BY 7) FROM t", "SELECT sum(a ORDER BY $1) FROM t"),
        ("PREPARE p(int) AS SELECT a FROM t WHERE b = 'x'", "SELECT a FROM t WHERE b = $1"),
        ("SELECT a FROM t /* never closed, x", "SELECT a FROM t"),
        (
            "COPY t TO '/x' CSV FORCE QUOTE a, b",
            "COPY t TO STDOUT (FORMAT csv, FORCE_QUOTE (a, b))",
        ),
        ("COPY t FROM PROGRAM 'x' (HEADER match)", "COPY t FROM STDIN (FORMAT csv, HEADER MATCH)"),
    ],
)
def test_values_go_and_positions_and_type_modifiers_stay(logged, shape):
    assert shape_of(logged) == (shape or logged)


def test_a_statement_that_cannot_be_read_is_missing_evidence_if_it_may_use_the_table(
    tmp_path, live
):
    live.execute("CREATE TABLE other (a text)")
    sent = {
        """CREATE TABLE shop.parts (a int) PARTITION BY LIST (a);
           CREATE TABLE orders PARTITION OF shop.parts FOR VALUES IN (1)""": "",
        "DO $$ BEGIN INSERT INTO other VALUES ('orders'); END $$": "",
        "DO $$ BEGIN EXECUTE format('ANALYZE %I', 'other'); END $$": "",
        """DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_indexes WHERE tablename = 'orders')
           THEN CREATE INDEX ON shop.orders (total); END IF; END $$""": "",
        "DO $$ BEGIN UPDATE shop.orders SET total = 1 WHERE note = 'hush'; END $$": "a DO block",
        "DO $$ BEGIN EXECUTE 'SELECT total FROM shop.' || 'ord' || 'ers'; END $$": "a DO block",
        """SET standard_conforming_strings = off;
           COPY (SELECT total FROM shop.orders WHERE note = 'a\\'hush') TO STDOUT""": "not parse",
    }
    with missing_evidence(tmp_path, live) as missing:
        for statement, said in sent.items():
            live.execute("SELECT pg_stat_statements_reset()")
            assert live.psql(statement).returncode == 0
            texts = missing()
            assert (said in texts) if said else not texts, statement
            assert "hush" not in texts


def test_a_logged_block_is_judged_once_it_is_given_as_a_file(tmp_path, live):
    block = "DO $$ BEGIN PERFORM id FROM shop.orders WHERE note = '{}'; END $$"
    live.execute(block.format("hush"))
    proof = check(tmp_path, None, source=(live.dsn(),))
    assert (proof.state, "--queries" in in_words(proof.reason)) == ("review_required", True)
    queries = {"nightly": block.format("x").replace(" WHERE", "\n  where")}
    assert check(tmp_path, None, queries, source=(live.dsn(),)).state == "verified"


def test_a_setting_that_stops_the_log_counts_for_those_who_can_use_the_table(tmp_path, live):
    live.execute(
        """CREATE ROLE q_group; CREATE ROLE q_app LOGIN NOINHERIT IN ROLE q_group;
        CREATE ROLE q_monitor LOGIN IN ROLE pg_monitor; GRANT SELECT (id) ON shop.orders TO q_group;
        CREATE ROLE q_reader LOGIN IN ROLE pg_read_all_data, pg_read_all_stats"""
    )
    here, track = f"IN DATABASE {live.name}", "pg_stat_statements.track"
    settings = {
        f"ROLE q_monitor SET {track} = none": "",
        f"ROLE q_reader {here} SET {track} = none": "",
        f"ROLE q_app IN DATABASE postgres SET {track} = none": "",
        f"ROLE q_app {here} SET {track} = 'NONE'": 'track is none for the role "q_app"',
        f"ROLE q_app SET {track} = none": 'track is none for the role "q_app"',
        f"ROLE q_app SET {track}_utility = false": "its COPY, CALL, cursors and DO are not",
        f"DATABASE {live.name} SET {track} = none": "track is none for this database",
        f"DATABASE {live.name} SET compute_query_id = off": "compute_query_id is off",
    }
    with missing_evidence(tmp_path, live) as missing:
        for setting, said in settings.items():
            live.execute(f"ALTER {setting}")
            found = missing(live.dsn("q_reader"))
            live.execute(f"ALTER {setting.partition(' SET ')[0]} RESET ALL")
            assert (said in found) if said else not found, setting
        live.execute(f"ALTER ROLE q_app SET {track} = none")
        live.execute(f"ALTER ROLE q_app {here} SET {track} = top")
        assert not missing()
        live.execute("ALTER ROLE q_app RESET ALL; DROP EXTENSION pg_stat_statements")
        assert not missing()  # no log at all is a blind spot


def test_a_standby_a_full_log_lost_texts_and_a_server_that_logs_nothing(tmp_path):
    major, track = postgresql.default_major(), "pg_stat_statements.track"
    with (
        running(major, "pg_stat_statements.max=200", "wal_level=logical") as primary,
        missing_evidence(tmp_path, primary) as missing,
    ):
        assert not missing()
        with running(major, f"{track}=none", standby_of=primary) as standby:
            assert "The source is a standby" in missing(standby.dsn())
            assert "track is none for this database" in missing(standby.dsn())
            assert "has replicas" in " ".join(log_gaps.remarks(Source(primary.dsn()).facts()))

        primary.execute(";".join("SELECT 1" + ", 1" * number for number in range(250)))
        assert "has filled up" in missing()
        primary.execute("SELECT pg_stat_statements_reset()")
        assert not missing()

        primary.execute(HARMLESS)
        Path(primary.socket, "data/pg_stat_tmp/pgss_query_texts.stat").write_bytes(b"")
        assert "discarded the text" in missing()
        primary.execute("SELECT pg_stat_statements_reset()")

        publisher = primary.another()
        publisher.execute(f"{ORDERS} CREATE PUBLICATION p FOR TABLE shop.orders")
        primary.execute(
            f"""CREATE SUBSCRIPTION s CONNECTION '{publisher.dsn()}' PUBLICATION p
            WITH (create_slot = false, enabled = false)"""
        )
        assert "filled by a subscription" in missing()


def test_a_full_log_is_noticed_where_evictions_are_not_counted():
    with running(13, "pg_stat_statements.max=100") as database:
        assert not Source(database.dsn()).facts().query_log.evicted
        database.execute(";".join("SELECT 1" + ", 1" * number for number in range(150)))
        assert Source(database.dsn()).facts().query_log.evicted


def test_a_statement_that_postgresql_18_counts_under_another_schemas_text(tmp_path):
    with running(18) as database, missing_evidence(tmp_path, database) as missing:
        database.execute("CREATE TABLE public.orders (a int, b int, c int)")
        assert not missing()
        database.execute("SELECT c FROM public.orders; SELECT total FROM shop.orders")
        assert shapes(database) == {"SELECT c FROM public.orders"}
        assert "another schema's orders" in missing()


def test_what_the_log_forgets_is_no_drift_and_a_log_that_stops_is_no_clean_check(tmp_path, live):
    settings = Settings(root=tmp_path, source=(live.dsn(),))
    clean = run_until("packet", rename(), settings)
    fingerprint = fingerprints.of_sources(read_sources(settings))
    live.dump()
    assert fingerprints.of_sources(read_sources(settings)) == fingerprint

    live.execute(f"ALTER DATABASE {live.name} SET compute_query_id = off")
    assert fingerprints.of_sources(read_sources(settings)) != fingerprint
    assert "compute_query_id is off" in find_drift(clean, settings).unread[0]
    live.execute(f"ALTER DATABASE {live.name} RESET ALL")

    live.execute("DO $$ BEGIN PERFORM total FROM shop.orders; END $$")
    drift = find_drift(clean, settings)
    assert ("a DO block" in in_words(drift.differences[0].now), drift.unread) == (True, ())
    disclosed = run_until("packet", rename(), settings)
    live.execute("SELECT pg_stat_statements_reset()")
    assert find_drift(disclosed, settings).differences == ()
