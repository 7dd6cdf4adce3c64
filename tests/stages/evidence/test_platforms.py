"""Supabase and RDS: what the platform provides is stood in for, and hides nothing."""

from support.project import PLAN, PROVE, Project, check_impact, effects, remarks, settings_for

from rehearsal_pipeline.model.snapshot import Rows
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.summary import check_summary
from rehearsal_pipeline.sandbox.sandbox import open_sandbox
from rehearsal_pipeline.sandbox.stand_ins.scripts import STOOD_IN
from rehearsal_pipeline.sandbox.stand_ins.supply import snapshot_of
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.sql.files.dump import Dump
from rehearsal_pipeline.stages.request.parse import parse_change

NOTES = """
CREATE TABLE public.note (
  id uuid PRIMARY KEY DEFAULT extensions.uuid_generate_v4(), body text, age int,
  author uuid NOT NULL DEFAULT auth.uid() REFERENCES auth.users (id));
ALTER TABLE public.note ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON public.note TO authenticated USING (author = auth.uid());
"""
DUMP = f"""SET statement_timeout = 0;
SET row_security = off;
CREATE EXTENSION IF NOT EXISTS pg_graphql WITH SCHEMA graphql;
{NOTES}
CREATE FUNCTION public.welcome() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NEW; END $$;
ALTER DEFAULT PRIVILEGES FOR ROLE postgres IN SCHEMA public GRANT SELECT ON TABLES TO anon;
"""
MINE = {"mine": "SELECT body FROM note WHERE author = auth.uid()"}


def judged(folder, schema, up, queries=MINE, **settings):
    request = parse_change(up, "m.sql", settings_for(folder, schema), as_written=True)
    return check_impact(folder, schema, queries, request, **settings)


def missing(proof):
    return {gap.code for gap in proof.evidence.gaps if gap.severity == "missing"}


def loaded(*files, platform=None):
    dump = Dump(platform=platform)
    for text in files:
        dump.read_whole("file.sql", text, is_migration=True)
    return open_sandbox(snapshot_of(dump, 17)[0], Rows(steps=tuple(dump.rows)), 60)


def test_every_stand_in_loads_and_a_history_gets_the_default_privileges():
    extensions = "".join(f"CREATE EXTENSION {name};" for name in STOOD_IN)
    history = """
        create extension if not exists "uuid-ossp";
        drop publication if exists supabase_realtime; create publication supabase_realtime;
        create table open (id uuid default uuid_generate_v4());
        alter default privileges for role postgres in schema public revoke all on tables from anon;
        create table closed ();
        begin; select set_config('role', 'anon', true); commit;
        insert into auth.users (id) values (gen_random_uuid());"""
    with loaded(extensions, history, platform="supabase") as sandbox, sandbox.original() as session:
        assert sandbox.omissions == []
        [row] = session.execute("""SELECT has_table_privilege('anon', 'open', 'SELECT'),
            has_table_privilege('anon', 'closed', 'SELECT'),
            has_table_privilege('anon', 'auth.users', 'SELECT'), auth.uid(),
            storage.foldername('a/b/c.d.png'), storage.filename('a/c.png'),
            storage.extension('a/c.d.png'), extensions.uuid_nil() IS NULL""")
        assert row == ("t", "f", "f", None, "{a,b}", "c.png", "png", "f")
        assert sandbox.roles["service_role"].bypass_rls


def test_a_dump_has_only_the_grants_that_it_spells_out():
    with loaded(DUMP, "CREATE TABLE later ()") as sandbox, sandbox.original() as session:
        [row] = session.execute("""SELECT has_table_privilege('anon', 'note', 'SELECT'),
            has_table_privilege('anon', 'later', 'SELECT'),
            has_table_privilege('anon', 'later', 'DELETE')""")
        assert (row, sandbox.omissions) == (("f", "t", "f"), [])


def test_the_first_use_of_supabase_is_verified_and_the_report_names_the_stand_ins(tmp_path):
    up = f"CREATE EXTENSION IF NOT EXISTS pg_net; {NOTES}"
    proof = check_change(up, settings_for(tmp_path, "CREATE TABLE other ()"))
    assert proof.verdict == "verified"
    assert "Stand-ins were used for Supabase" in str(check_summary(proof))
    assert "Stand-ins were used for Supabase" in render_page(proof)


def test_policies_views_and_defaults_that_rest_on_the_user_are_judged(tmp_path):
    up = """ALTER POLICY own ON note USING (auth.uid() IS NOT NULL);
        CREATE VIEW everyones AS SELECT * FROM note;
        ALTER TABLE note ADD editor uuid NOT NULL DEFAULT auth.uid();"""
    proof = judged(tmp_path, NOTES, up, role="authenticated")
    found = {(hazard.line, hazard.rule) for hazard in proof.impact.hazards}
    assert found >= {(1, "widens_access"), (2, "widens_access"), (3, "depends_on_rows")}
    assert effects(proof)["query:mine"] == "changes"


def test_jobs_and_what_is_sent_elsewhere_are_consumers(tmp_path):
    schema = f"""CREATE EXTENSION pg_cron; CREATE EXTENSION pg_net; {NOTES}
        SELECT cron.schedule('tidy', '0 * * * *', $$ DELETE FROM note WHERE age > 3;
          SELECT net.http_post('u', headers := '{{"Authorization": "Bearer hunter2"}}') $$);
        CREATE TABLE hooked (a text); CREATE TABLE posted (a text);
        CREATE TRIGGER hook AFTER INSERT ON hooked
          FOR EACH ROW EXECUTE FUNCTION supabase_functions.http_request('u', 'POST');
        CREATE FUNCTION post() RETURNS trigger LANGUAGE plpgsql
          AS $$ BEGIN PERFORM net.http_post('u', to_jsonb(NEW)); RETURN NEW; END $$;
        CREATE TRIGGER post AFTER INSERT ON posted FOR EACH ROW EXECUTE FUNCTION post();"""
    up = "ALTER TABLE note DROP age; ALTER TABLE hooked RENAME a TO b; "
    proof = check_change(up + "ALTER TABLE posted RENAME a TO b", settings_for(tmp_path, schema))
    found = effects(proof)
    assert found["function:cron.job tidy"] == "breaks"
    assert found["function:public.post"] == "changes"
    assert found["function:supabase_functions.http_request"] == "changes"
    assert "hunter2" not in proof.evidence.model_dump_json() + str(check_summary(proof))


def test_what_the_stand_ins_cannot_show_asks_for_review_and_is_not_refused(tmp_path):
    up = """DROP TRIGGER welcome ON auth.users; DROP FUNCTION welcome();
        DELETE FROM auth.flow_state; ALTER TABLE auth.users ADD plan text;
        CREATE EXTENSION http; SELECT http_get('u');"""
    proof = judged(tmp_path, DUMP, up)
    assert missing(proof) == {"unseen_trigger", "changes_stand_in", "calls_stand_in"}
    assert (proof.impact.refusal, [each.line for each in proof.impact.unjudged]) == (None, [1, 2])


def test_a_signed_migration_gets_its_receipt_from_the_next_dump(tmp_path):
    up = "CREATE TABLE public.profile (id uuid PRIMARY KEY REFERENCES auth.users);"
    (tmp_path / "dump.sql").write_text(DUMP)
    (tmp_path / "rehearsal.toml").write_text('source = "dump.sql"')
    (tmp_path / "allowed_signers").write_text(f"postgres {ssh.make_key(tmp_path / 'owner_key')}\n")
    workspace = Project(tmp_path).workspace
    request = parse_change(up, "m.sql", workspace.settings)
    project = Project(tmp_path, submissions.submit(workspace, request).change)
    project.run(*PLAN)
    project.sign()
    assert project.run(*PROVE).state == "verified"
    assert project.run("receipt").receipt.outcome == "not_deployed"
    project.append("dump.sql", f"{up} GRANT SELECT ON public.profile TO anon;")
    receipt = project.run("receipt").receipt
    assert (receipt.outcome, receipt.differences) == ("matches", ())


def test_an_rds_dump_loads_and_its_main_user_is_subject_to_row_security(tmp_path):
    schema = """CREATE EXTENSION aws_commons; CREATE EXTENSION aws_s3; CREATE EXTENSION aws_lambda;
        REVOKE ALL ON SCHEMA public FROM rdsadmin; GRANT rds_iam TO app;
        CREATE TABLE t (id int, code text, arn aws_commons._lambda_function_arn_1);
        ALTER TABLE t OWNER TO postgres; GRANT SELECT ON t TO rds_superuser;
        CREATE FUNCTION export() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
          PERFORM aws_s3.query_export_to_s3('SELECT code FROM t', 'bucket', 'file'); END $$;"""
    up = """ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        ALTER TABLE t RENAME code TO label"""
    proof = judged(tmp_path, schema, up, {"ids": "SELECT id FROM t"}, role="postgres")
    assert effects(proof)["query:ids"] == "changes"
    assert effects(proof)["function:public.export"] in ("unknown", "breaks")
    assert "EXTENSION" not in remarks(proof)


def test_realtime_takes_a_new_column_and_another_subscriber_may_not(tmp_path):
    schema = f"""{DUMP} ALTER PUBLICATION supabase_realtime ADD TABLE note;
        CREATE PUBLICATION warehouse FOR TABLE note;"""
    found = effects(judged(tmp_path, schema, "ALTER TABLE note ADD pinned boolean"))
    assert found["publication:warehouse"] == "unknown"
    assert found.get("publication:supabase_realtime", "unaffected") == "unaffected"
