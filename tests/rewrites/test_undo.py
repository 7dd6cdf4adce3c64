"""A derived undo restores the schema, and keeps every row that it can."""

from contextlib import contextmanager

import pytest
from support.migration_cases import cases
from support.project import settings_for
from support.sandboxes import empty_sandbox

from rehearsal_pipeline.execution.run import run_migration
from rehearsal_pipeline.execution.way_back import schema_difference
from rehearsal_pipeline.findings.collect import MigrationFindings
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Role
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.model.snapshot import Omission
from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.rewrites.undo.derive import undo_between
from rehearsal_pipeline.rewrites.undo.errors import NoUndo
from rehearsal_pipeline.rewrites.undo.offer import undo_for
from rehearsal_pipeline.sandbox.introspect import read_schema
from rehearsal_pipeline.sandbox.pg_dump import dump_statements

CASES = cases("undo")


@pytest.fixture(scope="module")
def sandbox():
    with empty_sandbox() as opened:
        for name in ("owner", "reader"):
            opened.add_role(Role(name=name))
        yield opened


def run(sandbox, session, sql):
    failed = run_migration(sandbox, session, Script(sql))
    assert not failed, f"{failed.step.part.sql}: {failed.failure.message}"


@contextmanager
def having(sandbox, schema):
    with sandbox.branch() as branch:
        with branch.original() as session:
            run(branch, session, schema)
        branch.forget_schema()
        yield branch


def offered(branch, up, down=None):
    migration = MigrationRun(branch, Script(up), role=None)
    assert not migration.execution.refusal, migration.execution.refusal.failure.message
    script = Script(down) if down else None
    return undo_for(MigrationFindings(migration, script), script)


def contents(session):
    tables = (table for table in read_schema(session).relations.values() if table.kind == "r")
    query = "SELECT to_jsonb(r) FROM ONLY {} r ORDER BY 1"
    return {table.qualified: session.execute(query.format(table.quoted)) for table in tables}


def short(message):
    return message.code.removeprefix("undo_")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "none" not in case])
def test_an_undo_holds_on_rows_that_it_never_saw(sandbox, name):
    case = CASES[name]
    with having(sandbox, case["schema"]) as branch:
        undo, why_not = offered(branch, case["up"])
        assert undo, in_words(why_not)
        assert set(map(short, undo.loses)) == set(case["loses"]), undo.sql
        with branch.copy() as session:
            run(branch, session, case.get("rows", ""))
            dump, rows = dump_statements(branch, session), contents(session)
            run(branch, session, case["up"])
            run(branch, session, undo.sql)
            assert schema_difference(dump, dump_statements(branch, session)) is None
            if answers := case.get("then"):
                assert {query: session.value(query) for query in answers} == answers
            else:
                assert contents(session) == rows


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "none" in case])
def test_no_undo_is_offered_that_may_fail(sandbox, name):
    case = CASES[name]
    with having(sandbox, case["schema"]) as branch:
        undo, why_not = offered(branch, case["up"])
    assert (undo and undo.sql, why_not and short(why_not)) == (None, case["none"])


def test_a_later_value_that_does_not_fit_stops_the_undo_and_is_not_cut(sandbox):
    up = "ALTER TABLE t ALTER a TYPE int USING a::int, ALTER b TYPE text"
    with having(sandbox, "CREATE TABLE t (a varchar(3), b varchar(3))") as branch:
        undo, _ = offered(branch, up)
        for row in ("1234, 'a'", "1, 'abcd'"):
            with branch.copy() as session:
                run(branch, session, f"{up}; INSERT INTO t VALUES ({row})")
                failed = run_migration(branch, session, Script(undo.sql))
                assert failed.failure.sqlstate == "22001"


def test_the_deployers_default_privileges_do_not_reach_what_is_made_again(sandbox):
    schema = """GRANT CREATE ON SCHEMA public TO owner; CREATE VIEW v AS SELECT 1 AS n;
        ALTER VIEW v OWNER TO owner;
        ALTER DEFAULT PRIVILEGES FOR ROLE owner GRANT SELECT ON TABLES TO reader;"""
    with having(sandbox, schema) as branch:
        undo, _ = offered(branch, "DROP VIEW v")
        with branch.copy() as session:
            run(branch, session, f"DROP VIEW v; SET ROLE owner;\n{undo.sql}")
            assert session.value("SELECT has_table_privilege('reader', 'v', 'SELECT')") == "f"


def test_the_teams_script_is_offered_where_none_is_derived_and_only_if_it_holds(sandbox):
    up = "ALTER TABLE t ALTER a TYPE text USING 'n' || a"
    down = "ALTER TABLE t ALTER a TYPE int USING {}::int -- back"
    with having(sandbox, "CREATE TABLE t (a int)") as branch:
        undo, _ = offered(branch, up, down.format("substr(a, 2)"))
        assert undo.is_teams
        assert "substr(a, 2)::int" in undo.sql
        undo, why_not = offered(branch, up, down.format("a"))  # it passes only without rows
        assert (undo, short(why_not)) == (None, "may_not_convert")


def test_a_down_script_that_only_restores_a_rule_is_not_offered_after_writes(sandbox):
    case = CASES["nulls_that_it_writes"]
    with having(sandbox, case["schema"]) as branch:
        undo, _ = offered(branch, case["up"], "ALTER TABLE t ALTER a SET NOT NULL")
    assert undo is None


def test_no_undo_comes_of_a_schema_that_is_known_only_in_part(sandbox):
    with having(sandbox, "CREATE TABLE t (a int, b int)") as branch:
        findings = MigrationFindings(MigrationRun(branch, Script("DROP TABLE t"), role=None))
        assert short(undo_for(findings, None, has_whole_schema=False)[1]) == "needs_whole_schema"
        sql = "CREATE INDEX ON t USING missing (a)"
        branch.omissions = [Omission(where="s.sql", sql=sql, reason=message("not_wholly_run"))]
        assert short(undo_for(findings, None)[1]) == "lacks_definitions"


def test_a_fault_in_deriving_it_is_a_reason_and_no_crash(sandbox, monkeypatch):
    monkeypatch.setattr("rehearsal_pipeline.rewrites.undo.derive.lead_back", lambda *_: {}["x"])
    with having(sandbox, "CREATE TABLE t (a int)") as branch:
        undo, why_not = offered(branch, "DROP TABLE t")
    assert (undo, why_not) == (None, message("went_wrong", error="KeyError"))


def test_one_step_is_undone_after_what_has_to_run_first(sandbox):
    first = ("DROP INDEX CONCURRENTLY IF EXISTS public.i",)
    with having(sandbox, "CREATE TABLE t (a int, b int NOT NULL)") as branch:
        before, after = branch.new_database(), branch.new_database()
        with branch.server.connect(after) as session:
            run(branch, session, "CREATE INDEX i ON t (a)")
        undo = undo_between(branch, before, after, first)
        assert (undo.first, undo.statements, "BEGIN" in undo.sql) == (first, (), False)
        with branch.server.connect(after) as session:
            run(branch, session, "ALTER TABLE t DROP b")
        undo = undo_between(branch, before, after, first)
        assert undo.sql.index(first[0]) < undo.sql.index("BEGIN") < undo.sql.index("ADD COLUMN b")
        with pytest.raises(NoUndo, match="undo_fails"):
            undo_between(branch, before, after, ("DROP INDEX missing",))


@pytest.mark.parametrize("more", ["", "COMMENT ON TABLE t IS 'x';"], ids=["alone", "whole"])
def test_check_offers_it_in_place_of_a_wrong_down_script(tmp_path, more):
    settings = settings_for(tmp_path, "CREATE TABLE t (id int PRIMARY KEY, a text);", None)
    proof = check_change(f"ALTER TABLE t RENAME a TO b; {more}", settings, down="SELECT 1;")
    assert "ALTER TABLE public.t RENAME COLUMN b TO a;" in proof.offer.undo.sql
