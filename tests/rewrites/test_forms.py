"""Each form: what it writes stalls nobody, and can be run again after any of its steps."""

import pytest
from support.migration_cases import base_sandbox, cases

from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.findings.stalls import stalls
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.write import rewrite

CASES = cases("rewrites")


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory, request):
    with base_sandbox(tmp_path_factory.mktemp("base"), request.config) as loaded:
        yield loaded


@pytest.fixture
def run(sandbox, name):
    with sandbox.branch() as branch:
        with branch.original() as session:
            assert session.run_together([CASES[name].get("schema", "SELECT")])
        run = MigrationRun(branch, Script(CASES[name]["up"]), role=None)
        assert list(stalls(run, ()))
        yield run


@pytest.mark.parametrize("name", [name for name in CASES if "steps" in CASES[name]])
def test_it_has_this_safe_form(run, name):
    case = CASES[name]
    try:
        found = rewrite(run, Script(case["up"]), ())
    except NoSafeForm as error:
        pytest.fail(in_words(error.why))
    assert list(map(in_words, found.unsolved)) == []
    kinds = "".join(step.kind[0].upper() for step in found.steps if step.kind != "setting")
    assert kinds == case["steps"], [[s.sql[:70] for s in step.statements] for step in found.steps]
    rest = found.sql
    for text in case.get("has", ()):
        assert text in rest
        rest = rest.partition(text)[2]
    stated, wanted = {each.code for each in found.gives_up}, set(case.get("gives_up", ()))
    assert wanted <= stated
    assert ("gives_up_resuming" in stated) == ("gives_up_resuming" in wanted)
    again = MigrationRun(run.sandbox, Script(found.sql), role=None)
    left = [each for each in stalls(again, ()) if each.rule != "stalls_view"]  # only advice
    assert (again.execution.refusal, left) == (None, [])


@pytest.mark.parametrize("name", [name for name in CASES if "why_not" in CASES[name]])
def test_it_has_none_for_this_reason(run, name):
    try:
        [why] = rewrite(run, Script(CASES[name]["up"]), ()).unsolved
    except NoSafeForm as error:
        why = error.why
    assert why.params.get("why", why).code == CASES[name]["why_not"], in_words(why)
