"""A logged statement that is no longer called stops holding a contract back."""

from dataclasses import replace

import pytest
from support.project import ORDERS, PLAN, PROVE, Project, deploy, findings, rename, rules

from rehearsal_pipeline.model.records.request import ContractRequest
from rehearsal_pipeline.model.snapshot import LogReading
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.postgres import source
from rehearsal_pipeline.postgres.query_log import QueryLog
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.stages.context_diff import find_drift
from rehearsal_pipeline.stages.evidence.queries.idle_queries import idle_queries

DAY = 24 * 3600
OLD, OTHER = "SELECT total FROM shop.orders", "SELECT id FROM shop.orders"


def reading(day, all_calls, counter=None):
    return LogReading(at=day * DAY, all_calls=all_calls, counters={"q": counter} if counter else {})


@pytest.mark.parametrize(
    ("earlier", "now", "log", "expected"),
    [
        ([], reading(9, 9, "1 5"), {}, None),
        ([reading(0, 1, "1 5")], reading(7, 9, "1 5"), {}, "retired"),
        ([reading(0, 1, "1 5")], reading(6, 9, "1 5"), {}, "too_soon"),
        ([reading(0, 1, "1 5")], reading(9, 9, "2 9"), {}, None),
        ([reading(0, 1, "1 5")], reading(9, 9, "1 6"), {}, None),  # reset, and called once more
        ([reading(0, 1, "1 5")], reading(9, 1, "1 5"), {}, "too_soon"),  # nothing else ran either
        ([reading(0, 1)], reading(9, 9, "1 5"), {}, None),
        ([reading(0, 1, "1 5"), reading(2, 4, "3 9")], reading(9, 9, "3 9"), {}, "retired"),
        ([reading(0, 1, "1 5"), reading(8, 4, "3 9")], reading(9, 9, "3 9"), {}, "too_soon"),
        # The log has forgotten it.
        ([reading(0, 1, "1 5")], reading(9, 9), {"reset_hours_ago": 1}, "too_soon"),
        ([reading(0, 1, "1 5")], reading(9, 9), {"reset_hours_ago": 8 * 24}, "retired"),
        ([reading(0, 1, "1 5")], reading(9, 9), {"reset_hours_ago": 20 * 24}, "too_soon"),
        ([reading(0, 1, "1 5")], reading(9, 9), {}, "too_soon"),
        ([reading(0, 1, "1 5"), reading(1, 2)], reading(9, 9), {}, "retired"),
        ([reading(0, 1), reading(8, 2, "1 5")], reading(9, 9), {}, "too_soon"),
        ([reading(0, 1, "1 5"), reading(1, 2)], reading(9, 9), {"evicted": True}, "too_soon"),
    ],
)
def test_when_a_statement_counts_as_retired(earlier, now, log, expected):
    assert idle_queries(["q"], now, QueryLog(**log), earlier, 7).get("q") == expected


def test_a_contract_waits_for_the_last_call_to_be_a_week_old(tmp_path, database, monkeypatch):
    database.execute(ORDERS)
    database.keep_log()
    database.execute(OLD)
    database.execute(OTHER)
    (tmp_path / "rehearsal.toml").write_text(f'source = ["{database.dsn()}"]\n')
    (tmp_path / "allowed_signers").write_text(f"postgres {ssh.make_key(tmp_path / 'owner_key')}\n")
    project = Project(tmp_path)
    project.plan()
    project.sign()
    deploy(database, project.run(*PROVE), "migration")
    real, days = source.read_query_log, [0]

    def days_later(connection):
        log = real(connection)
        return replace(log, read_at=log.read_at + days[0] * DAY)

    monkeypatch.setattr(source, "read_query_log", days_later)

    def contract():
        database.execute(OTHER)
        request = ContractRequest(operation="contract", change=rename().change_id)
        filed = submissions.submit(project.workspace, request, again=True)
        return Project(tmp_path, filed.change).run(*PLAN)

    assert rules(contract()) == {"still_needed": "review_required"}
    database.execute(OLD)  # the old release is still running
    days[0] = 8
    assert rules(contract()) == {"still_needed": "blocked"}
    days[0] = 16
    proof = contract()
    assert rules(proof) == {}
    assert any("assumed to be retired" in finding.reason for finding in findings(proof).values())
    assert any("no call for 7 days" in in_words(gap.text) for gap in proof.evidence.gaps)
    settings = project.workspace.settings
    request = f"operation: contract\nchange: {rename().change_id}"
    assert check_change(request, settings).state == "verified"

    database.execute(OTHER)
    assert find_drift(proof, settings).differences == ()
    database.execute(OLD)
    [difference] = find_drift(proof, settings).differences
    assert OLD in in_words(difference.now)

    database.execute("SELECT pg_stat_statements_reset()")
    assert rules(contract()) == {"still_needed": "review_required"}
