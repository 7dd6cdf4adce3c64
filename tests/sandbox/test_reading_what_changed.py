"""A schema that reuses an earlier reading is the one that a whole reading gives."""

import random
from unittest.mock import patch

import pytest
from support.sandboxes import sandbox_of

from rehearsal_pipeline.sandbox.introspect import read_schema
from rehearsal_pipeline.sandbox.parts import EVERY_KIND

SOURCE = """
    CREATE ROLE reader; CREATE SCHEMA s; CREATE SCHEMA far; GRANT USAGE ON SCHEMA s TO reader;
    CREATE TYPE mood AS ENUM ('low', 'high'); CREATE TYPE pair AS (a int, m mood);
    CREATE DOMAIN positive AS int CONSTRAINT above CHECK (VALUE > 0);
    CREATE COLLATION plain FROM "C";
    CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1';
    CREATE OPERATOR ### (RIGHTARG = int, FUNCTION = twice);
    CREATE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int);
    CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    CREATE TABLE s.parent (id serial PRIMARY KEY, m mood DEFAULT 'low', n positive,
        name text COLLATE plain, since timestamptz DEFAULT '2020-01-01 00:00+00');
    CREATE INDEX doubled ON s.parent (twice(id)); COMMENT ON COLUMN s.parent.m IS 'how';
    CREATE STATISTICS together ON id, n FROM s.parent;
    CREATE TRIGGER touched BEFORE UPDATE ON s.parent FOR EACH ROW EXECUTE FUNCTION touch();
    CREATE TABLE child (id int REFERENCES s.parent, extra int CHECK (### extra > 0));
    CREATE POLICY own ON child USING (id IN (SELECT id FROM s.parent));
    CREATE RULE noted AS ON DELETE TO child DO ALSO UPDATE s.parent SET n = 1;
    CREATE TABLE constants (p pair DEFAULT '(1,low)');
    CREATE VIEW joined AS SELECT id, name FROM s.parent JOIN child USING (id);
    CREATE FUNCTION parents() RETURNS SETOF s.parent LANGUAGE sql AS 'SELECT * FROM s.parent';
    CREATE VIEW called AS SELECT total(id) FROM parents();
    CREATE FUNCTION pairs() RETURNS SETOF pair LANGUAGE sql AS 'SELECT NULL::pair';
    CREATE VIEW paired AS SELECT a FROM pairs();
    CREATE TABLE events (day int) PARTITION BY LIST (day);
    CREATE TABLE first PARTITION OF events FOR VALUES IN (1);
    CREATE TABLE rest PARTITION OF events DEFAULT; CREATE TABLE loose (day int);
    CREATE PUBLICATION sent FOR TABLE child; COMMENT ON PUBLICATION sent IS 'out';
    CREATE TABLE tie (a int CONSTRAINT alike CHECK (a > 0)); CREATE UNIQUE INDEX alike ON tie (a);
    CREATE TABLE far.untouched (id serial PRIMARY KEY);
""" + "".join(f"CREATE TABLE far.other{n} (id serial PRIMARY KEY);" for n in range(25))
CHANGES = [
    "ALTER TYPE mood RENAME VALUE 'low' TO 'down'",
    "ALTER TYPE mood RENAME TO feeling",
    "ALTER TYPE pair ADD ATTRIBUTE z int",
    "ALTER TYPE pair RENAME ATTRIBUTE a TO b",
    "ALTER DOMAIN positive DROP CONSTRAINT above",
    "ALTER DOMAIN positive SET SCHEMA s",
    "ALTER COLLATION plain RENAME TO simple",
    "ALTER FUNCTION twice RENAME TO double",
    "ALTER FUNCTION touch SET SCHEMA s",
    "ALTER OPERATOR ### (NONE, int) SET SCHEMA s",
    "ALTER AGGREGATE total(int) RENAME TO summed",
    "REVOKE ALL ON FUNCTION parents FROM PUBLIC",
    "REVOKE USAGE ON SCHEMA s FROM reader",
    "GRANT SELECT (name) ON s.parent TO reader",
    "ALTER SCHEMA s RENAME TO elsewhere",
    "ALTER SCHEMA public RENAME TO common",
    "ALTER TABLE s.parent RENAME id TO key",
    "ALTER TABLE s.parent ADD extra int",
    "ALTER TABLE s.parent DISABLE TRIGGER touched",
    "ALTER TABLE s.parent ALTER m DROP DEFAULT",
    "ALTER TABLE s.parent DROP n CASCADE",
    "ALTER TABLE child RENAME TO kid",
    "ALTER TABLE child DROP CONSTRAINT child_id_fkey",
    "ALTER TABLE child ENABLE ROW LEVEL SECURITY",
    "ALTER POLICY own ON child TO reader",
    "ALTER INDEX s.doubled RENAME TO by_double",
    "ALTER INDEX s.doubled SET (fillfactor = 50)",
    "ALTER SEQUENCE s.parent_id_seq RENAME TO numbers",
    "ALTER SEQUENCE s.parent_id_seq INCREMENT 2",
    "ALTER STATISTICS together RENAME TO both_columns",
    "COMMENT ON COLUMN s.parent.m IS NULL",
    "ALTER TABLE events ATTACH PARTITION loose FOR VALUES IN (2)",
    "ALTER TABLE events DETACH PARTITION first",
    "DROP TABLE first",
    "ALTER TABLE tie ADD b int",
    "DROP VIEW joined",
    "DROP RULE noted ON child",
    "DROP INDEX s.doubled",
    "ALTER PUBLICATION sent DROP TABLE child",
    "SET TimeZone = 'Asia/Tokyo'",
]


@pytest.fixture(scope="module")
def sandbox():
    with sandbox_of(SOURCE) as opened:
        assert opened.omissions == []
        yield opened


def assert_as_a_whole_reading(session):
    """Returns the reading that may have reused another."""
    without_parts, schema = read_schema(session), read_schema(session, parts=EVERY_KIND)
    with patch.object(session, "of_server", {}):
        assert without_parts == read_schema(session)
        whole = read_schema(session, parts=EVERY_KIND)
    assert vars(schema) == vars(whole)
    for name in ("relations", "routines", "parts"):
        assert list(getattr(schema, name)) == list(getattr(whole, name))
    return schema


def test_after_each_change_and_after_its_rollback(sandbox):
    reused = 0
    with sandbox.brief_copy() as session:
        for change in CHANGES:
            before = read_schema(session, parts=EVERY_KIND)
            with session.scratch():
                session.execute(change)
                after = assert_as_a_whole_reading(session)
            assert after != before, change
            reused += after.named("far", "untouched") is before.named("far", "untouched")
            assert read_schema(session, parts=EVERY_KIND) == before, change
    assert reused >= len(CHANGES) - 1  # but for the time zone


def test_in_copies_that_have_each_been_through_several(sandbox):
    chance = random.Random(1)
    for _ in range(6):
        with sandbox.brief_copy() as session:
            for change in chance.sample(CHANGES, 5):
                session.run(change)
            assert_as_a_whole_reading(session)


@pytest.mark.parametrize("change", ["DROP TABLE loose", "ALTER TYPE mood RENAME TO feeling"])
def test_where_an_array_names_what_it_does_not_depend_on(sandbox, change):
    with sandbox.brief_copy() as session:
        session.execute("CREATE VIEW lists AS SELECT '{loose}'::regclass[], '{mood}'::regtype[]")
        read_schema(session, parts=EVERY_KIND)
        session.execute(change)
        assert_as_a_whole_reading(session)
