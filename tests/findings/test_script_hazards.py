"""What a script does by itself: each hazard in its unsafe form, and in its safe one."""

import pytest
from support.migration_cases import base_sandbox, cases

from rehearsal_pipeline.findings.collect import MigrationFindings
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.model.hazards import Hazard
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.report.wording import in_words

CASES = cases("hazards")


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory, request):
    with base_sandbox(tmp_path_factory.mktemp("base"), request.config) as loaded:
        yield loaded


@pytest.mark.parametrize("name", CASES)
def test_it_has_exactly_these_findings(sandbox, name):
    case = CASES[name]
    if sandbox.major < case.get("since", 0):
        pytest.skip(f"PostgreSQL {sandbox.major} lacks that form")
    with sandbox.branch() as branch:
        with branch.original() as session:
            assert session.run_together([case.get("schema", "SELECT")])
        findings = MigrationFindings(MigrationRun(branch, Script(case["up"]), role=None))
        found = findings.found(small_tables=(), counted={})
        assert list(findings.unjudged()) == []
    hazards = [each for each in found if isinstance(each, Hazard)]
    named = {f"{h.rule} {(h.table or '').removeprefix('s.')}".strip() for h in hazards}
    assert named == set(case.get("finds", ())), [in_words(h.reason) for h in hazards]
    if "advises" in case:
        assert sorted(each.rule for each in found if each not in hazards) == case["advises"]
