"""Green means that a stage holds now, whatever moved the change and wherever."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from support.browsing import output_of
from support.dagster_jobs import check_status, colours, execute, failure_of, launch, pane, sense
from support.project import rename

from rehearsal_pipeline.defs import sensors
from rehearsal_pipeline.defs.instance import open_instance
from rehearsal_pipeline.monitor import overview
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.workspace import stored_change
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.workspace import Workspace


@pytest.fixture
def instance(tmp_path):
    with open_instance(Workspace(Settings(root=tmp_path))) as opened:
        yield opened


def tick(project, instance):
    return sense(sensors.state_sensor, project, instance).skip_message


def command_in(markdown):
    return markdown.split("\n")[1]


def test_each_change_has_its_own_colours_state_and_checks(states, instance):
    assert tick(states.project, instance) == "Showed 10 changes anew."
    expected = {
        "submitted": ("G.........", "submitted", None),
        "invalid": ("R.........", "invalid", None),
        "awaiting": ("GGGG......", "awaiting_approval", "SUCCEEDED"),
        "review": ("GGGG......", "review_required", "FAILED"),
        "blocked": ("GGGR......", "blocked", "FAILED"),
        "rejected": ("GGGR......", "rejected", "FAILED"),
        "drifted": ("GRRRRR....", "blocked", "FAILED"),
        "verified": ("GGGGGGGGG.", "verified", "SUCCEEDED"),
    }
    for word, (letters, state, check) in expected.items():
        change = states.ids[word]
        shown = pane(instance, "packet" if check else "request", change)
        found = colours(instance, change), shown["state"], check_status(instance, "packet", change)
        assert found == (letters, state, check), word
        assert shown["report"] == f"http://127.0.0.1:3001/changes/{change}"
    assert pane(instance, "packet", states.ids["rejected"])["sign with"] == "nothing now"
    listed = instance.get_latest_materialization_event(dg.AssetKey("changes"))
    rows = [row.data for row in listed.asset_materialization.metadata["changes"].records]
    by_change = {row["change"]: row for row in rows}
    assert by_change.keys() == set(states.ids.values())
    assert "has drifted" in by_change[states.ids["drifted"]]["reason"]
    events = instance.event_log_storage.get_maximum_record_id()
    assert tick(states.project, instance) == "Nothing moved."
    assert instance.event_log_storage.get_maximum_record_id() == events


@pytest.mark.parametrize(
    ("move", "letters"), [("drift", "GRRRRRRRR."), ("again", "GRRRRRRRR."), ("edit", "RRRRRRRRR.")]
)
def test_write_back_is_not_green_once_the_proof_is_gone(verified, instance, move, letters):
    tick(verified, instance)
    assert pane(instance, "write_back", verified.change)["next"].startswith("Deploy")
    if move == "drift":
        verified.edit("queries/order_history.sql", "DESC", "ASC")
        verified.run("recheck")
    elif move == "again":
        submissions.submit(verified.workspace, rename(), again=True)
    else:
        [entry] = verified.workspace.home.glob("store/changes/*/*-packet.json")
        entry.write_bytes(entry.read_bytes().replace(b'"at":"2', b'"at":"1'))
    tick(verified, instance)
    assert colours(instance, verified.change) == letters
    assert "Deploy" not in pane(instance, "write_back", verified.change)["next"]
    assert check_status(instance, "rehearsal", verified.change) == "FAILED"
    overview_page = instance.get_latest_materialization_event(dg.AssetKey("write_back"))
    assert not {"state", "next", "tag"} & overview_page.asset_materialization.metadata.keys()


def test_a_run_that_finds_drift_leaves_the_reason_on_red_and_the_rest_grey(planned, instance):
    execute(planned, "plan", on=instance)
    assert check_status(instance, "packet", planned.change) == "SUCCEEDED"
    planned.sign()
    planned.edit("queries/order_history.sql", "DESC", "ASC")
    assert not execute(planned, "prove", on=instance).success
    tick(planned, instance)
    assert colours(instance, planned.change) == "GRRRRR...."
    assert "has drifted" in pane(instance, "context_diff", planned.change)["reason"]
    found = [check_status(instance, s, planned.change) for s in ("context_diff", "rehearsal")]
    assert found == ["FAILED", "SKIPPED"]
    planned.plan()
    tick(planned, instance)
    assert colours(instance, planned.change) == "GGGGRR...."
    assert check_status(instance, "packet", planned.change) == "SUCCEEDED"


def test_a_review_is_resolved_from_the_ui_and_is_not_green_before(states, instance):
    project = states["review"]
    execute(project, "plan", on=instance)
    shown, key = pane(instance, "packet", project.change), project.root / "owner_key"

    def hand_in(name, typed=""):
        [line] = output_of(command_in(shown[name]), key, typed).splitlines()
        assert launch(project, "submit_signature", change=project.change, signature=line).success
        assert execute(project, "prove", on=instance).success
        tick(project, instance)
        return project.proof.state, colours(instance, project.change)

    assert hand_in("sign with") == ("review_required", "GGGGGGGG..")
    reason = "It's  small: 40 rows, `$HOME` # \\n é"
    assert hand_in("resolve with", f"{reason}\n") == ("verified", "GGGGGGGGG.")
    assert project.proof.resolution.resolution == reason
    assert pane(instance, "packet", project.change)["resolve with"] == "nothing now"


def test_a_receipt_is_green_only_while_the_migration_is_deployed(states, instance):
    project = states["verified"]
    schema = (project.root / "schema.sql").read_text()

    def receipt(added):
        (project.root / "schema.sql").write_text(schema + added)
        succeeded = execute(project, "take_receipt", on=instance).success
        tick(project, instance)
        check = check_status(instance, "receipt", project.change)
        return succeeded, colours(instance, project.change)[-1], check

    assert receipt("") == (True, ".", "FAILED")
    assert receipt(f"{project.proof.artifacts['migration.sql']};") == (True, "G", "SUCCEEDED")
    assert receipt("") == (True, "R", "FAILED")
    assert receipt("ALTER TABLE shop.customers ADD channel int;") == (False, "R", "FAILED")
    assert overview.glance_at(project.workspace, project.change).standing == "differs"


def test_an_approval_that_expires_is_no_longer_green(planned, instance, monkeypatch):
    monkeypatch.setattr(overview, "SIGNED_SECONDS", 0)
    planned.sign()
    planned.run("approval")
    tick(planned, instance)
    assert colours(instance, planned.change) == "GGGGG....."

    class Later(datetime):
        @classmethod
        def now(cls, _):
            return datetime.now(UTC) + timedelta(days=400)

    monkeypatch.setattr(stored_change, "datetime", Later)
    tick(planned, instance)
    assert colours(instance, planned.change) == "GGGGR....."
    assert "renewal 1" in pane(instance, "packet", planned.change)["sign with"]


def test_a_damaged_record_shows_once_a_sweep_has_found_it(verified, instance):
    tick(verified, instance)
    [record] = verified.workspace.home.glob("store/objects/*-rehearsal.json")
    record.write_text("{}")
    assert not execute(verified, "sweep").success
    tick(verified, instance)
    assert colours(instance, verified.change) == "RRRRRRRRR."


def test_a_stop_shows_at_its_own_stage_and_a_withdrawn_key_is_asked_for_again(planned, instance):
    planned.sign()
    planned.run("approval")
    (planned.root / "allowed_signers").write_text("")
    assert not execute(planned, "prove", on=instance).success
    tick(planned, instance)
    assert colours(instance, planned.change) == "GGGGR....."
    assert "ssh-keygen" in pane(instance, "packet", planned.change)["sign with"]
    [status] = overview.overview(planned.workspace)
    assert (status.standing, "is not an owner's" in status.why) == ("stopped", True)


def test_a_materialization_that_somebody_reports_is_taken_back(planned, instance):
    tick(planned, instance)
    forged = dg.AssetMaterialization("write_back", partition=planned.change)
    instance.report_runless_asset_event(forged)
    tick(planned, instance)
    assert colours(instance, planned.change) == "GGGG....R."


def test_a_change_is_rejected_from_the_ui(planned, instance):
    form = {"change": planned.change, "reason": "Not before the audit."}
    assert launch(planned, "submit_rejection", instance, **form).success
    assert colours(instance, planned.change) == "GGGR......"
    assert "Not before the audit." in pane(instance, "packet", planned.change)["reason"]


def test_a_misspelled_column_fails_the_form_and_files_nothing(planned):
    result = launch(planned, "submit_request", table="shop.orders", column="totl", to="sum")
    assert "no column totl. Nearest: total" in failure_of(result)
    assert planned.workspace.store.journal.changes() == [planned.change]
