"""What a program sends, and what the files then hold."""

import pytest

from rehearsal_pipeline.capture.run import NotReproduced
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.report.summary import check_summary
from rehearsal_pipeline.workspace.settings import Settings

pytestmark = pytest.mark.fresh_servers

TRANSACTIONS = r"""
db.execute("CREATE TABLE t (id int PRIMARY KEY, note text); CREATE TABLE u (id int REFERENCES t"
           " DEFERRABLE INITIALLY DEFERRED)")
db.execute("BEGIN; CREATE TABLE rolled_back (); ROLLBACK")
with failing(): db.execute("CREATE TABLE before_a_failure (); SELECT 1/0; CREATE TABLE later ()")
with failing(): db.execute("INSERT INTO t VALUES (1); COMMIT; INSERT INTO t VALUES (2), (1)")
with failing(): db.execute("INSERT INTO u VALUES (%s)", [404])
with failing(), db.transaction(): db.execute("INSERT INTO u VALUES (404)")
db.execute("BEGIN")
db.execute("INSERT INTO t VALUES (3)")
with failing(): db.execute("SELECT nonsense")
db.execute("COMMIT")
with db.transaction():
    db.execute("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
    db.execute("SELECT id FROM t")
    db.execute("SET LOCAL lock_timeout = '2s'")
    db.execute("ALTER TABLE t ADD a int")
    with failing(), db.transaction():
        db.execute("SET work_mem = '9MB'; ALTER TABLE t ADD undone int")
        db.execute("SELECT 1/0")
    db.execute("SELECT count(*) FROM pg_class")
    db.execute("SELECT note FROM t")
db.execute("CREATE INDEX CONCURRENTLY i ON t (a)")
db.execute("BEGIN; INSERT INTO t VALUES (4); COMMIT AND CHAIN; INSERT INTO t VALUES (5); ROLLBACK")
with failing(), db.pipeline():
    db.execute("INSERT INTO t VALUES (%s)", ["6"])
    db.execute("INSERT INTO t VALUES (%s)", ["1"])
    db.execute("INSERT INTO t VALUES (%s)", ["7"])
db.execute("CREATE SCHEMA other; CREATE SEQUENCE s")
db.execute("SELECT pg_advisory_lock(1), setval('s', 5)")
db.execute("SELECT pg_advisory_unlock(1)")
second = connect(options="-c search_path=other")
second.execute("BEGIN; CREATE TABLE committed_last ()")
db.execute("SET application_name = 'x'; SET lock_timeout = '1s'")
db.execute("CREATE TABLE committed_first ()")
second.execute("COMMIT")
db.execute("RESET ALL; PREPARE p (int) AS DELETE FROM t WHERE id = $1")
db.execute("EXECUTE p (4)")
second.execute("BEGIN; CREATE TABLE left_open ()")
"""


def test_the_migration_has_what_was_committed_in_its_transactions(capture):
    found = capture(TRANSACTIONS)
    assert found.migration_lines == [
        "BEGIN;",
        "CREATE TABLE t (id int PRIMARY KEY, note text);",
        "CREATE TABLE u (id int REFERENCES t DEFERRABLE INITIALLY DEFERRED);",
        "COMMIT;",
        "INSERT INTO t VALUES (1);",
        "BEGIN;",
        "SET LOCAL lock_timeout = '2s';",
        "ALTER TABLE t ADD a int;",
        "SELECT note FROM t;",  # under the ALTER's lock
        "COMMIT;",
        "CREATE INDEX CONCURRENTLY i ON t (a);",
        "BEGIN;",
        "INSERT INTO t VALUES (4);",
        "COMMIT;",
        "BEGIN;",
        "CREATE SCHEMA other;",
        "CREATE SEQUENCE s;",
        "COMMIT;",
        "SELECT pg_advisory_lock(1), setval('s', 5);",
        "SET lock_timeout = '1s';",
        "CREATE TABLE committed_first ();",
        "RESET lock_timeout;",
        "SELECT pg_catalog.set_config('search_path', 'other', false);",
        "BEGIN;",
        "CREATE TABLE committed_last ();",
        "COMMIT;",
        "RESET search_path;",
        "PREPARE p (int) AS DELETE FROM t WHERE id = $1;",
        "EXECUTE p (4);",
        "DEALLOCATE p;",
    ]
    assert "FROM stdin;\n1\t\\N\t\\N\n\\.\n" in found.after


VALUES = r'''
import datetime, decimal, uuid
from psycopg.types.json import Jsonb
db.execute("CREATE TYPE mood AS ENUM ('sad')")
db.execute("""CREATE TABLE v (i bigint, n numeric, t text, b bytea, d timestamptz, j jsonb,
    a int[], u uuid, m mood)""")
row = [2**40, decimal.Decimal("1.50"), "it's $1 \\ é\n", b"\0\xff",
       datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC), Jsonb({"a": None}), [1, None],
       uuid.UUID(int=7), "sad"]
for mark in ("%t", "%b"):
    marks = ", ".join([mark] * 8)
    for values in (row, [None] * 9):
        db.execute(f"INSERT INTO v VALUES ({marks}, %s) -- $1", values, prepare=True)
with db.cursor().copy("COPY v (i, t) FROM STDIN") as copy:
    copy.write_row([1, "tab\there; 'quote"])
with db.cursor().copy("COPY v (i, t) FROM STDIN (FORMAT csv)") as copy:
    copy.write('2,"a,b"')
with failing(), db.cursor().copy("COPY v (i) FROM STDIN") as copy:
    copy.write("3\nnonsense\n")
db.pgconn.send_query_params(b"COPY v (i) FROM STDIN", None)
db.pgconn.get_result(), db.pgconn.put_copy_data(b"4\n"), db.pgconn.put_copy_end()
while db.pgconn.get_result(): pass
connect(client_encoding="LATIN1").execute("INSERT INTO v (t) VALUES ('ü' || %s)", ["ß"])
'''


@pytest.mark.parametrize("major", [13, 18])
def test_replaying_the_migration_gives_the_same_rows(capture, major):
    first = capture(VALUES, pg_version=major)
    assert "Dumped from database version " + str(major) in first.after
    assert first.after.count("1099511627776\t1.50\tit's $1 \\\\ é\\n\t\\\\x00ff") == 2
    assert "üß" in first.after
    replay = "from rehearsal_pipeline.sql.script import split\n" + (
        "for s in split(open('out/migration.sql', encoding='utf-8').read()):\n"
        "    if s.copy_data is None: db.execute(s.text); continue\n"
        "    with db.cursor().copy(s.text) as copy: copy.write(s.copy_data)"
    )
    assert capture(replay, out="again", pg_version=major).after == first.after


QUERIES = r"""
db.execute("CREATE DATABASE test_app")
test = connect(dbname="test_app")
test.execute("CREATE EXTENSION citext; CREATE TABLE alembic_version (version_num text)")
test.execute("CREATE TABLE t (id int PRIMARY KEY, old text); CREATE TABLE gone (id int)")
test.execute("UPDATE t SET id = id + 1")
test.execute("INSERT INTO alembic_version VALUES ('1')")
test.execute("SELECT old FROM t; SELECT id FROM gone")
test.execute("UPDATE t SET old = ''; ALTER TABLE t RENAME old TO name; DROP TABLE gone")
test.execute("CREATE TABLE pg_mine (id int); CREATE TABLE kept (id int)")
test.execute("CREATE FUNCTION f(int) RETURNS int LANGUAGE sql AS 'SELECT 1'")
test.execute("SELECT version(); SELECT * FROM pg_class; SELECT * FROM information_schema.tables")
test.execute("WITH c AS (SELECT oid FROM pg_catalog.pg_type) SELECT * FROM c")
with test.transaction(force_rollback=True):
    test.execute("INSERT INTO t VALUES (4711, 'ada'), (4712, 'ada') /* user=ada */")
    test.execute("INSERT INTO t VALUES (%s, %s)", [4713, "ada"])
    test.execute("SELECT name FROM t WHERE id IN (4711, 4712)")
    test.execute("SELECT name FROM t WHERE id IN (4711)")
    test.execute("SELECT f(4711); SELECT id FROM pg_mine; TRUNCATE pg_mine")
    with failing(): test.execute("INSERT INTO t (id) VALUES (4711)")
with failing(): test.execute("SELECT misspelt FROM t")
test.execute("SELECT query_to_xml('SELECT name FROM t', true, true, '')")
test.execute("DO $$ BEGIN UPDATE t SET name = 'ada'; END $$")
test.execute("CREATE TABLE made_by_a_test (); ALTER TABLE t DISABLE TRIGGER USER")
test.execute("SET search_path = public, pg_temp; SELECT id FROM kept")
test.execute("RESET search_path; TRUNCATE kept, alembic_version")
test.execute("INSERT INTO alembic_version VALUES ('1')")
test.execute("SELECT * FROM alembic_version; UPDATE t SET id = 0")
test.execute("UPDATE alembic_version SET version_num = '0'; DROP TABLE t, kept, pg_mine")
test.close()
db.execute("DROP DATABASE test_app")
"""


def test_the_queries_are_the_applications_each_once_without_values(capture, tmp_path):
    found = capture(QUERIES)
    assert sorted(found.queries_lines[:-2]) == [
        "DO $rehearsal$ BEGIN EXECUTE concat_ws(current_query(), 'name', 't'); END $rehearsal$;",
        "INSERT INTO t (id) VALUES ($1);",
        "INSERT INTO t VALUES ($1, $2);",
        "SELECT f($1);",
        "SELECT id FROM pg_mine;",
        "SELECT name FROM t WHERE id IN ($1);",
        "SELECT query_to_xml($1, true, true, $2);",
        "TRUNCATE pg_mine;",
    ]
    assert found.queries_lines[-2:] == [
        "SET search_path = public, pg_temp;",
        "SELECT id FROM kept;",
    ]
    assert found.migration_lines == []
    assert "changed only test_app" in found.remarks
    assert "earlier schema: 3" in found.remarks

    # What stands for the block must not pass for unaffected.
    (tmp_path / "schema.sql").write_text("CREATE TABLE t (id int, name text);")
    (tmp_path / "block.sql").write_text(found.queries_lines[0])
    settings = Settings(source=("schema.sql",), queries=("block.sql",))
    proof = check_change("ALTER TABLE t RENAME name TO title", settings, None)
    assert [c["effect"] for c in check_summary(proof, None)["consumers"]] == ["unknown"]


def test_a_schema_that_the_recorded_statements_do_not_reach_is_an_error(capture, tmp_path):
    block = "DO $$ BEGIN CREATE TABLE half (); COMMIT; RAISE 'stop'; END $$"
    with pytest.raises(NotReproduced, match="CREATE TABLE public.half"):
        capture(f'with failing(): db.execute("{block}")')
    assert not (tmp_path / "out").exists()


def test_a_migration_past_the_limit_is_refused_and_not_cut(capture, tmp_path, monkeypatch):
    monkeypatch.setattr("rehearsal_pipeline.capture.migration_script.MAX_SCRIPT_BYTES", 30)
    with pytest.raises(InvalidInput, match="more SQL than the limit"):
        capture("for name in 'abc': db.execute(f'CREATE TABLE {name} ()')")
    assert not (tmp_path / "out").exists()


SOURCE = """
    CREATE ROLE reader; CREATE ROLE app BYPASSRLS IN ROLE reader;
    ALTER DATABASE shop SET search_path = shop, public;
    CREATE EXTENSION earthdistance CASCADE;
    CREATE SCHEMA shop;
    CREATE TABLE shop.schema_migrations (version text);
    CREATE TABLE shop.empty (id int); CREATE TABLE shop.seeded (id int);
    CREATE TABLE shop.filled (id int, url text); ALTER TABLE shop.filled OWNER TO app;
    INSERT INTO shop.filled VALUES (1, 'postgres://etl:hunter2@db/x');
    CREATE VIEW shop.unloaded AS SELECT no_such_function(id) FROM shop.filled;
"""
GAPS = r"""
db.execute("SELECT version FROM schema_migrations")
db.execute("ALTER TABLE empty RENAME TO renamed; SELECT id FROM renamed")
db.execute("SELECT id FROM filled WHERE id = 2")
db.execute("SELECT id FROM seeded; INSERT INTO seeded VALUES (1)")
db.execute("UPDATE schema_migrations SET version = '2'")
db.execute("SET app.api_key = 'hunter2'; ALTER ROLE CURRENT_USER PASSWORD 'hunter2'")
db.execute("INSERT INTO filled VALUES (2, %s)", ["host=db password=hunter2"])
db.execute("INSERT INTO filled VALUES (3, %s)", [os.environ["PGPASSWORD"]])
open("password", "w").write(os.environ["PGPASSWORD"])
with db.cursor().copy("COPY filled (id) FROM STDIN (FORMAT binary)") as copy:
    copy.set_types(["int4"]), copy.write_row([4])
db.execute("CREATE DATABASE test_shop")
connect(dbname="test_shop").execute("CREATE EXTENSION IF NOT EXISTS earthdistance")
"""


def test_what_was_not_captured_stays_missing_and_secrets_stay_out(capture, tmp_path):
    (tmp_path / "source.sql").write_text(SOURCE)
    found = capture(GAPS, "source.sql")
    everything = found.migration + found.queries + found.after
    assert "hunter2" not in everything
    assert (tmp_path / "password").read_text() not in everything
    assert "rehearsal_operator" not in everything
    assert "UPDATE schema_migrations" not in found.migration

    assert "read empty, which has no rows" in found.migration
    assert "read filled, and found no row" in found.migration
    assert "seeded" not in found.remarks
    assert "cannot be written as SQL: COPY filled" in found.migration
    assert found.migration_lines.count("\\not_captured") == 3

    second = capture("db.execute('SELECT id FROM filled')", "out/after.sql", out="second")
    for kept in (
        'CREATE ROLE "app" BYPASSRLS;',
        'GRANT "reader" TO "app";',
        "ALTER TABLE shop.filled OWNER TO app;",
        "SET search_path = shop, public;",
        "CREATE VIEW shop.unloaded",
    ):
        assert kept in second.after
    assert "could not load all of the sources" in second.remarks
