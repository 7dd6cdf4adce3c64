"""A loaded schema is kept between runs. It holds no rows, and is believed only if it is whole."""

import json
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from unittest.mock import Mock

import pytest
from support.project import cli
from support.sandboxes import contents_of, noting_loads, sandbox_of

from rehearsal_pipeline.sandbox import load_plan, schema_cache
from rehearsal_pipeline.sandbox.pool import reusing_servers

SCHEMA = """CREATE EXTENSION citext; CREATE TABLE t (id serial PRIMARY KEY, a citext);
    CREATE UNLOGGED TABLE u (id serial); COMMENT ON TABLE t IS 'as written';
    GRANT SELECT ON t TO reader; ALTER TABLE missing ADD a int;"""
LATER = "ALTER TABLE t ADD b int; GRANT SELECT ON u TO reader"
VALUE = "a private value"


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("REHEARSAL_SCHEMA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(schema_cache, "LEAST_STATEMENTS", 3)
    return tmp_path / "cache"


def load(*files):
    """The files that had to be loaded, and the outcome."""
    with noting_loads() as loaded, sandbox_of(*files) as sandbox:
        return loaded, contents_of(sandbox)


def test_a_later_run_starts_from_it_with_the_same_outcome(cache, monkeypatch):
    _, cold = load(SCHEMA)
    [entry] = cache.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cache, entry)] == [0o700, 0o600]
    assert load(SCHEMA) == ([], cold)
    loaded, longer = load(SCHEMA, LATER)
    assert loaded == ["1.sql"]
    monkeypatch.setenv("REHEARSAL_SCHEMA_CACHE", "")
    assert load(SCHEMA, LATER) == (["0.sql", "1.sql"], longer)


def without_a_table(archive):
    """In the zip's list, one file gets a comment that is as long as the next file's line."""
    *_, last = re.finditer(
        rb"PK\x01\x02.{42}(base/\d{5}/\d{5})(?=PK.{44}base/)", archive, re.DOTALL
    )
    following = archive.index(b"PK\x01\x02", last.end() + 4) - last.end()
    return archive[: last.start() + 32] + bytes([following]) + archive[last.start() + 33 :]


def test_a_damaged_or_misplaced_entry_is_made_again(cache):
    load(SCHEMA.replace("as written", "another"))
    [other] = cache.iterdir()
    _, cold = load(SCHEMA)
    [entry] = set(cache.iterdir()) - {other}
    whole = entry.read_bytes()
    edited = whole.replace(b"as written", b"AS WRITTEN")
    assert edited != whole
    for damaged in (edited, without_a_table(whole), whole[:-100], b"", other.read_bytes()):
        entry.write_bytes(damaged)
        assert load(SCHEMA) == (["0.sql"], cold)
    assert load(SCHEMA) == ([], cold)


def test_an_entry_of_other_code_or_of_another_day_is_not_used(cache, monkeypatch):
    monthly = "DO $$ BEGIN EXECUTE format('CREATE TABLE %I ()', current_date); END $$"
    load(SCHEMA), load(SCHEMA + monthly)
    assert load(SCHEMA + monthly)[0] == []
    monkeypatch.setattr(load_plan, "datetime", Mock(now=lambda _: datetime(2001, 1, 1, tzinfo=UTC)))
    assert (load(SCHEMA)[0], load(SCHEMA + monthly)[0]) == ([], ["0.sql"])
    monkeypatch.setattr(schema_cache, "_own_code", lambda: "a later release")
    assert load(SCHEMA)[0] == ["0.sql"]


def test_an_entry_from_other_collations_is_made_again(cache, monkeypatch):
    collated = f'{SCHEMA} CREATE COLLATION plain FROM "C"'
    with monkeypatch.context() as earlier:
        earlier.setattr(schema_cache, "_COLLATION_VERSIONS", "SELECT '1.0'")
        load(collated)
    assert (load(collated)[0], load(collated)[0]) == (["0.sql"], [])


def test_a_stand_in_for_what_this_machine_lacks_is_not_kept(cache):
    load(f"{SCHEMA} CREATE COLLATION other (locale = 'xx_XX')")
    assert not cache.exists()


def test_a_row_that_came_and_went_is_not_in_the_log(cache):
    load(f"""{SCHEMA} CREATE FUNCTION put(a text) RETURNS int LANGUAGE sql
        AS 'INSERT INTO t (a) VALUES (a) RETURNING id';
        DO $$ DECLARE id int; BEGIN id := put(reverse('{VALUE[::-1]}')); END $$; TRUNCATE t""")
    [entry] = cache.iterdir()
    assert VALUE.encode() not in entry.read_bytes()


def test_a_user_without_a_home_has_none(monkeypatch):
    for name in ("REHEARSAL_SCHEMA_CACHE", "HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", Mock(side_effect=KeyError))
    assert schema_cache.folder() is None


def test_it_ends_before_the_first_file_with_rows(cache):
    seeds = f"INSERT INTO t (a) VALUES ('{VALUE}')"
    _, cold = load(SCHEMA, seeds, LATER)
    [entry] = cache.iterdir()
    assert VALUE.encode() not in entry.read_bytes()
    assert load(SCHEMA, seeds, LATER) == (["1.sql", "2.sql"], cold)


def test_rows_that_a_definition_makes_or_an_earlier_sandbox_had_are_not_kept(cache):
    load(f"{SCHEMA} CREATE MATERIALIZED VIEW m AS SELECT 1 AS a")
    with reusing_servers():
        load(f"{SCHEMA} INSERT INTO t (a) VALUES ('{VALUE}')")
        load(SCHEMA)
    assert not cache.exists()


def test_the_entries_that_were_used_last_stay(cache, monkeypatch):
    monkeypatch.setattr(schema_cache, "MAX_ENTRIES", 2)
    first, second, third = (f"{SCHEMA} CREATE TABLE {name} ()" for name in "abc")
    for source in (first, second, first, third):
        load(source)
    assert len(list(cache.iterdir())) == 2
    assert (load(first)[0], load(second)[0]) == ([], ["0.sql"])


def test_a_cache_that_cannot_be_written_costs_only_time(cache):
    cache.write_text("a file is in its place")
    assert load(SCHEMA) == load(SCHEMA)


def test_two_checks_share_it_at_once_and_give_the_same_answer_cold_and_warm(cache, tmp_path):
    tables = "".join(f"CREATE TABLE t{n} (a int);" for n in range(260))
    (tmp_path / "schema.sql").write_text(tables)
    (tmp_path / "m.sql").write_text("CREATE INDEX ON t1 (a)")

    def check(_):
        return cli(tmp_path, "check", "m.sql", "--source", "schema.sql", "--json", fresh=True)

    with ThreadPoolExecutor(2) as pool:
        cold, beside = pool.map(check, range(2))
    warm = check(None)
    assert cold.stdout == beside.stdout == warm.stdout
    assert [each["rule"] for each in json.loads(warm.stdout)["findings"]] == ["stalls_writes"]
    assert "cached schema" in warm.stderr and "Traceback" not in cold.stderr + beside.stderr
    assert len(list(cache.iterdir())) == 1
