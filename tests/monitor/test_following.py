"""Pull requests in the gates and the sensors, on a real Gitea."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from support.dagster_jobs import execute, materialized, sense
from support.gitea import gitea  # noqa: F401
from support.project import PLAN, PROVE, Project, cli, rename

from rehearsal_pipeline.audit.verify import verify
from rehearsal_pipeline.defs.sensors import pull_request_sensor, receipt_sensor
from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import Refused, RehearsalError
from rehearsal_pipeline.model.records.delivery import Delivery, PullRequest, Receipt
from rehearsal_pipeline.monitor.pull_request_watch import due_receipt
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.report.wording import in_words

POLICY = 'name = "team"\nversion = "1"\n[pull_requests]\nrepositories = ["acme/*"]\n'


@pytest.fixture(scope="module")
def _rehearsed(_stages, tmp_path_factory):
    project = _stages("new").copy(tmp_path_factory.mktemp("following") / "shop")
    (project.root / "policy.toml").write_text(POLICY + "merge_fixes = true\n")
    project.append("rehearsal.toml", 'policy = "policy.toml"\n')
    project.plan()
    project.sign()
    project.run(*PROVE[:-1])
    return project


@pytest.fixture
def rehearsed(_rehearsed, tmp_path, gitea):  # noqa: F811
    project = _rehearsed.copy(tmp_path / "shop")
    gitea.push(project.root, "queries/*.sql")
    return project, gitea


def tick(sensor, project):
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("change", [project.change])
        return sense(sensor, project, instance)


def test_the_forge_comes_before_the_catalog_and_the_sensors_see_it_through(rehearsed, monkeypatch):
    project, forge = rehearsed
    project.append("rehearsal.toml", forge.setting)
    with monkeypatch.context() as patch:
        patch.setenv("REHEARSAL_FORGE_TOKEN", "withdrawn")
        with pytest.raises(RehearsalError):
            project.run("write_back")
    assert not (project.root / "catalog/decisions.rehearsal.json").exists()
    assert (project.proof.state, project.proof.stop.during) == ("approved", "write_back")
    [seen] = execute(project, "prove", ["write_back"]).get_asset_observation_events()
    shown = seen.asset_observation_data.asset_observation.metadata
    migration, fix, *_ = project.proof.delivery.pull_requests
    assert project.proof.write_back.outcome == "confirmed"
    assert shown["pull requests"].records[1].data["held"] == in_words(fix.held)
    assert in_words(fix.held) in cli(project.root, "status").stdout

    tick(pull_request_sensor, project)
    assert tick(receipt_sensor, project).run_requests == []
    damaged = project.workspace.home / "store/changes/a-damaged-one"
    damaged.mkdir()
    (damaged / "000001-request.json").write_text("{}")
    forge.merge(migration.number)
    noticed = tick(pull_request_sensor, project)
    assert "a-damaged" in noticed.skip_reason.skip_message
    [run] = tick(receipt_sensor, project).run_requests
    assert run.partition_key == project.change

    project.append("schema.sql", project.proof.artifacts["migration.sql"])
    assert materialized(execute(project, "take_receipt"))["receipt"].metadata["document"]
    states = {p.consumers: p.state for p in project.proof.delivery.pull_requests}
    assert states["query:order_history",] == "merged"
    assert "grand_total" in forge.read("queries/order_history.sql")
    assert tick(receipt_sensor, project).run_requests == []
    assert verify(project.workspace, [project.change]).faults == []


def test_a_forge_that_is_configured_later_gets_only_an_undrifted_change(rehearsed):
    project, forge = rehearsed
    assert project.run("write_back").delivery is None
    project.append("rehearsal.toml", forge.setting)
    project.edit("queries/order_history.sql", "DESC", "ASC")
    with pytest.raises(Refused, match="has changed since"):
        project.run("write_back")
    with pytest.raises(Refused, match="no current delivery"):
        project.run("delivery")
    assert forge.pulls() == []
    project.edit("queries/order_history.sql", "ASC", "DESC")
    assert len(project.run("write_back").delivery.pull_requests) == len(forge.pulls()) > 1


def test_a_detected_change_gets_its_fixes_once_the_forge_answers(rehearsed, monkeypatch):
    project, forge = rehearsed
    project.append("rehearsal.toml", forge.setting)
    dataset = project.proof.evidence.dataset.urn
    change = rename(column="placed_at", to="ordered_at").model_copy(update={"detected": dataset})
    detected = Project(project.root, submissions.submit(project.workspace, change).change)
    with monkeypatch.context() as patch:
        patch.setenv("REHEARSAL_FORGE_TOKEN", "withdrawn")
        with pytest.raises(RehearsalError):
            detected.run(*PLAN)
        assert detected.change in tick(pull_request_sensor, project).skip_reason.skip_message
    assert (detected.proof.state, detected.proof.delivery) == ("review_required", None)
    tick(pull_request_sensor, project)
    assert {found.kind for found in detected.proof.delivery.pull_requests} == {"fix"}


def merged(project):
    fields = {"repository": "acme/shop", "branch": "b", "commit": "c", "number": 1, "url": "u"}
    migration = PullRequest(kind="migration", state="merged", **fields)
    delivery = Delivery(parents=parents(project.proof.packet), pull_requests=(migration,))
    project.workspace.store.add(project.change, delivery)


def test_a_finished_change_is_not_asked_about(verified, gitea):  # noqa: F811
    merged(verified)
    # The policy allows no repository, so any attempt would be refused and reported.
    verified.append("rehearsal.toml", gitea.setting)
    said = tick(pull_request_sensor, verified).skip_reason.skip_message
    assert said == "Read the pull requests of 0 changes."


def test_receipts_are_tried_ever_less_often_until_the_matter_is_settled(verified):
    merged(verified)
    verified.edit("rehearsal.toml", "write_back = true", "")
    workspace, proof, start = verified.workspace, verified.proof, datetime.now(UTC)

    def attempts(outcome, minutes):
        receipt = Receipt(parents=parents(proof.packet, proof.rollback), outcome=outcome)
        workspace.store.add(verified.change, receipt)
        times = (start + timedelta(minutes=minute) for minute in minutes)
        return len({due_receipt(workspace, verified.change, at) for at in times} - {None})

    assert attempts("not_deployed", (0, 1, 2, 3, 4, 7, 8, 15)) <= 6
    assert attempts("not_deployed", range(6000, 6180, 30)) == 3
    assert (attempts("differs", [60]), attempts("differs", [1500])) == (1, 0)
    assert attempts("matches", [0, 60]) == 0
