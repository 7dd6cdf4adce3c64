"""Cases whose expected effects are what PostgreSQL really did."""

import json

import pytest
from support.project import DATA, effects

from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.pipeline.check import preview
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.request.parse import read_change
from rehearsal_pipeline.workspace.settings import Settings

CASES = DATA / "cases"
# Where the product answers otherwise, mostly because the effect depends on rows or arguments.
INEXACT = json.loads((CASES / "inexact.json").read_text("utf-8"))


@pytest.mark.parametrize("case", sorted(CASES.glob("*/*/")), ids=lambda case: case.name)
def test_effects_are_what_postgresql_did(case):
    expected = json.loads((case / "expected.json").read_text("utf-8"))
    request, _ = read_change(str(case / "change.yaml"))
    queries = ("queries",) if (case / "queries").exists() else ()
    settings = Settings(root=case, source=("schema.sql",), queries=queries)
    if expected.get("invalid"):
        with pytest.raises(InvalidRequest):
            preview(request, None, settings)
        return
    proof = preview(request, None, settings)
    found = {name: effects(proof).get(name, "unaffected") for name in expected["consumers"]}
    excused = INEXACT.get(case.name, {})
    assert "unaffected" not in excused.values()
    assert found == expected["consumers"] | excused
    assert proof.impact.direct_change == expected["direct_change"]
    assert {check.outcome for check in proof.checks} == {"passed"}, in_words(proof.reason)
    # A conversion that may lose values asks for review, since no case has a source to count in.
    assert proof.state == "verified" or request.operation == "change_type", in_words(proof.reason)
