"""The stages of one run share a sandbox, and still see whatever has moved."""

from unittest.mock import patch

import pytest
from support.project import PLAN, PROVE

from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.pipeline.run_stage import run_stage
from rehearsal_pipeline.sandbox.sandbox import Sandbox


def counting(kind, method):
    return patch.object(kind, method, autospec=True, side_effect=getattr(kind, method))


def in_one_run(project, stages, before_the_last=lambda: None):
    workspace = project.workspace
    with workspace.keeper.keeping():
        for stage in stages[:-1]:
            run_stage(workspace, project.change, stage)
        before_the_last()
        return run_stage(workspace, project.change, stages[-1])


def test_a_signed_proof_takes_few_loads_and_equals_that_of_single_stages(shop, _stages):
    alone = _stages("verified").proof
    submissions.submit(shop.workspace, alone.request)
    with counting(Sandbox, "__init__") as loads, counting(Operation, "judge") as measurements:
        in_one_run(shop, PLAN)
        shop.sign()
        proof = in_one_run(shop, PROVE)
    assert (proof.state, proof.packet, proof.checks) == ("verified", alone.packet, alone.checks)
    assert loads.call_count <= 4
    assert measurements.call_count == 2


@pytest.mark.parametrize(
    "edit",
    [
        ("schema.sql", "CREATE VIEW late AS SELECT total FROM shop.orders;"),
        ("queries/late.sql", "SELECT total FROM shop.orders"),
    ],
)
def test_drift_after_the_rehearsal_of_the_same_run_is_found(planned, edit):
    planned.sign()
    proof = in_one_run(planned, PROVE, lambda: planned.append(*edit))
    assert (proof.state, proof.write_back) == ("blocked", None)
    assert proof.context_diff.differences
