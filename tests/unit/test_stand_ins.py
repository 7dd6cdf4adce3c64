"""Which stand-ins a source gets."""

import pytest

from rehearsal_pipeline.sandbox.stand_ins.supply import snapshot_of
from rehearsal_pipeline.sql.files.dump import Dump

AS_DUMPED = "SET statement_timeout = 0;\nSET row_security = off;\n"
TABLE = "CREATE TABLE t (id uuid);"
KEY = "CREATE TABLE p (id uuid REFERENCES auth.users (id));"


def supplied(source, migration="", platform=None, **options):
    dump = Dump(platform=platform)
    dump.read_whole("1.sql", source, is_migration=True)
    return snapshot_of(dump, 17, migration, **options)


@pytest.mark.parametrize(
    ("sql", "platform"),
    [
        (KEY, "supabase"),
        ('CREATE POLICY p ON t USING ("auth"."uid"() = id)', "supabase"),
        ("CREATE POLICY p ON Storage . Objects USING (true)", "supabase"),
        ("DO $$ BEGIN INSERT INTO storage.buckets (id) VALUES ('a'); END $$", "supabase"),
        ("CREATE TABLE u (id uuid DEFAULT extensions.uuid_generate_v4())", "supabase"),
        ("ALTER PUBLICATION supabase_realtime ADD TABLE t", "supabase"),
        ("GRANT ALL ON t TO anon, authenticated, service_role", "supabase"),
        ("GRANT ALL ON t TO rds_superuser", "rds"),
        ("CREATE EXTENSION aws_s3 CASCADE", "rds"),
        (f"CREATE SCHEMA auth; {KEY}", None),
        (
            f"CREATE SCHEMA IF NOT EXISTS auth; CREATE TABLE IF NOT EXISTS auth.users (); {KEY}",
            None,
        ),
        ("CREATE VIEW v AS SELECT auth.email, auth.role FROM t auth", None),
        ("INSERT INTO t VALUES ('from storage.objects') -- auth.uid()", None),
        ("CREATE ROLE service_role; GRANT ALL ON t TO anon, authenticated, service_role", None),
        ("CREATE TABLE u (rds_iam bool, supabase_admin text)", None),
    ],
)
def test_the_platform_shows_in_the_source_or_in_the_migration(sql, platform):
    assert supplied(TABLE + sql)[1].platform == platform
    assert supplied("", sql)[1].platform == platform


def test_another_source_is_left_as_it_is():
    dump = Dump()
    dump.read("1.sql", TABLE)
    snapshot, _ = snapshot_of(dump, 17, "ALTER TABLE t ADD auth text")
    assert (list(snapshot.steps), snapshot.roles, snapshot.extensions) == (dump.schema, (), ())


def test_a_schema_that_the_source_has_or_a_database_lacks_gets_none():
    assert supplied("CREATE SCHEMA auth;", KEY)[1].platform is None
    assert supplied(TABLE, KEY, is_live=True)[1].schemas == []
    shim = "CREATE TABLE IF NOT EXISTS auth.users (id uuid);"
    assert "auth" in supplied(shim, platform="supabase")[1].schemas
    assert "auth" not in supplied(AS_DUMPED + shim, platform="supabase")[1].schemas


def test_it_is_only_assumed_beside_a_dump_without_a_sign_of_it():
    dump = f"-- Dumped from database version 16.1\n{TABLE}"
    assert supplied(dump, KEY)[1].is_assumed
    assert not supplied(dump + "ALTER TABLE t OWNER TO supabase_admin;", KEY)[1].is_assumed


@pytest.mark.parametrize(
    ("migration", "changed"),
    [
        ("ALTER TABLE IF EXISTS ONLY auth.users ADD x int", ["auth.users"]),
        ("CREATE UNIQUE INDEX CONCURRENTLY ON auth.users (email)", ["auth.users"]),
        ("CREATE OR REPLACE FUNCTION auth.uid() RETURNS uuid RETURN NULL", ["auth.uid"]),
        ("DO $$ BEGIN TRUNCATE storage.objects; END $$", ["storage.objects"]),
        ("DROP SCHEMA storage CASCADE", ["storage"]),
        ("CREATE POLICY p ON storage.objects USING (true); CREATE TABLE auth ();" + KEY, []),
    ],
)
def test_a_change_to_the_platforms_own_objects_is_noted(migration, changed):
    assert supplied(TABLE, migration, "supabase")[1].changed == changed


def test_a_job_becomes_a_function_until_it_is_unscheduled():
    snapshot, _ = supplied("""CREATE EXTENSION pg_cron;
        SELECT cron.schedule('a', '* * * * *', 'SELECT 1'), cron.schedule('b', '1 second', 'gone');
        SELECT cron.unschedule('b');
        DO $$ BEGIN
          PERFORM cron.schedule(job_name := 'a', schedule := '', command := 'SELECT 2'); END $$;
        SELECT cron.schedule('c', '* * * * *', 'DELETE FROM ' || 't');""")
    [job] = [step.sql for step in snapshot.steps if '"job ' in step.sql]
    assert '"job a"' in job and "SELECT 2" in job
    assert [omission.reason.code for omission in snapshot.omissions] == ["omitted_computed_job"]
