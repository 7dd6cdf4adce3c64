"""A function that executes text from a table is a blind spot, which is accepted once."""

import re
import tomllib

import pytest
from support.project import ORDERS, contract_of, deploy, effects, findings, rename, settings_for

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.pipeline.check import check_change, preview
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.files.accepting import standing_acceptance

JOBS = f"""{ORDERS}
    CREATE TABLE shop.jobs (command text);
    CREATE FUNCTION shop.run_jobs() RETURNS void LANGUAGE plpgsql AS $$
      DECLARE job record;
      BEGIN FOR job IN SELECT command FROM shop.jobs LOOP EXECUTE job.command; END LOOP; END $$;
    CREATE FUNCTION shop.nightly() RETURNS void LANGUAGE sql AS 'SELECT shop.run_jobs()';
"""
QUERIES = {"nightly": "SELECT shop.nightly()", "ids": "SELECT id FROM shop.orders"}
RENAME = "ALTER TABLE shop.orders RENAME total TO amount"
WHOLE = f"{RENAME}; ALTER TABLE shop.orders RENAME note TO remark"
ACCEPT = ("dynamic_sql shop.run_jobs because its jobs only vacuum",)


@pytest.mark.parametrize("change", [RENAME, WHOLE])
def test_what_the_report_says_to_write_clears_the_function_and_its_callers(tmp_path, change):
    settings = settings_for(tmp_path, JOBS, QUERIES)
    proof = check_change(change, settings)
    assert proof.state == "review_required"
    reason = findings(proof)["function:shop.run_jobs"].reason.replace("REASON", "it only vacuums")
    standing = tomllib.loads(re.search(r"accept = \[.*?\]", reason)[0])["accept"]
    comment = re.search(r"-- rehearsal: .*", reason)[0]
    for proof in (
        check_change(change, settings.model_copy(update={"accept": tuple(standing)})),
        check_change(f"{change};\n{comment}\n", settings),
    ):
        assert proof.state == "verified"
        assert (
            proof.impact.finding_of("function:shop.run_jobs").accepted.reason == "it only vacuums"
        )
        assert any("it only vacuums" in in_words(gap.text) for gap in proof.evidence.gaps)
        advice = proof.as_written.advice if proof.as_written else proof.impact.advice
        assert "unused_accept" not in {each.rule for each in advice}


def test_it_holds_for_a_request_and_its_contract(tmp_path, database):
    expand = preview(rename(), None, settings_for(tmp_path, JOBS, QUERIES, accept=ACCEPT))
    assert (expand.state, effects(expand)["query:nightly"]) == ("verified", "unaffected")
    database.execute(JOBS)
    deploy(database, expand, "migration")
    for accept, state in ((ACCEPT, "verified"), ((), "review_required")):
        settings = settings_for(tmp_path, database.dump("-s"), QUERIES, accept=accept)
        assert preview(contract_of(expand), None, settings).state == state


def test_it_covers_nothing_that_the_text_ties_to_the_change(tmp_path):
    bodies = {
        "static": "PERFORM total FROM shop.orders; EXECUTE c",
        "pieces": "EXECUTE 'SELECT ' || c || ' FROM shop.orders'",
        "unnamed": "EXECUTE c",
    }
    schema = ORDERS + "".join(
        f"CREATE FUNCTION shop.{name}(c text) RETURNS void LANGUAGE plpgsql "
        f"AS $$ BEGIN {body}; END $$;"
        for name, body in bodies.items()
    )
    accept = tuple(f"dynamic_sql shop.{name} because so" for name in ("static", "pieces"))
    proof = check_change(WHOLE, settings_for(tmp_path, schema, QUERIES, accept=accept))
    held = {f.id for f in proof.impact.findings if f.effect != "unaffected" and not f.accepted}
    assert held == {f"function:shop.{name}" for name in bodies}


def test_it_is_silent_where_it_is_not_needed_and_a_policy_may_forbid_it(tmp_path):
    settings = settings_for(tmp_path, JOBS, QUERIES, accept=ACCEPT)
    proof = check_change("CREATE TABLE shop.other (id int)", settings)
    assert proof.state == "verified"
    assert "unused_accept" not in {advice.rule for advice in proof.impact.advice}
    policy = 'name = "ours"\nversion = "1"\n[findings]\nnever_accept = ["dynamic_sql"]\n'
    (tmp_path / "policy.toml").write_text(policy)
    proof = check_change(WHOLE, settings.model_copy(update={"policy": "policy.toml"}))
    assert proof.state == "review_required"
    assert "unused_accept" in {advice.rule for advice in proof.impact.advice}


def test_it_has_to_name_the_function():
    with pytest.raises(InvalidInput, match="Name the function"):
        standing_acceptance("dynamic_sql because we trust it")
