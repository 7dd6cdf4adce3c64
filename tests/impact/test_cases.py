"""Cases whose expected effects are what PostgreSQL really did. See tests/data/cases/README.md."""

import pytest
from support.cases import all_cases, disagreements
from support.project import effects, run_until

from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.pipeline.check import preview
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.request.parse import read_change
from rehearsal_pipeline.workspace.settings import Settings


def pytest_generate_tests(metafunc):
    majors = metafunc.config.getoption("--pg") or [postgresql.default_major()]
    step = metafunc.config.getoption("--every")
    runs = [
        pytest.param(case, major, id=f"{case.name}-pg{major}")
        for major in majors
        for case in all_cases()[major % step :: step]  # so that versions take different ones
    ]
    metafunc.parametrize(("case", "major"), runs)


def test_effects_are_what_postgresql_did(case, major, pytestconfig):
    if not case.runs_on(major):
        pytest.skip(f"PostgreSQL {major} lacks {case.notes.needs.because}")
    request = read_change(str(case.folder / "change.yaml"), Settings())
    queries = ("queries",) if (case.folder / "queries").exists() else ()
    settings = Settings(root=case.folder, source=("schema.sql",), queries=queries, pg_version=major)
    expected = case.expected_on(major)
    if expected.get("invalid"):
        with pytest.raises(InvalidRequest):
            preview(request, None, settings)
        return

    effects_only = pytestconfig.getoption("--effects-only")
    if effects_only:
        proof = run_until("impact", request, settings)
    else:
        proof = preview(request, None, settings)
    assert proof.evidence.postgres_major == major
    assert "unaffected" not in case.inexact.values()
    differences = disagreements(case, major, effects(proof))
    assert not differences, "\n".join(differences)
    assert proof.impact.direct_change == expected["direct_change"]
    if not effects_only:
        assert {check.outcome for check in proof.checks} == {"passed"}, in_words(proof.reason)
        assert proof.state == case.notes.verdict, in_words(proof.reason)
