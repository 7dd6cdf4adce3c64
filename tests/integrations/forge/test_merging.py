"""What gets a pull request, and what merges by itself. The forge is the loopback GitHub."""

from dataclasses import replace

import pytest
from support.delivering import (
    POLICY,
    QUERIES,
    SHARED,
    SHOWN,
    altered,
    deployed,
    detected,
    held,
    proven,
    settings_of,
    sharing_a_file,
    states,
    with_findings,
    with_patches,
)
from support.loopback_github import Answer, github  # noqa: F401
from support.project import saying

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.policy import Policy, PullRequestRules
from rehearsal_pipeline.model.records.impact import Use
from rehearsal_pipeline.model.records.packet import Rejection
from rehearsal_pipeline.model.records.plan import FileEdit, Objection, PlanNotes
from rehearsal_pipeline.model.records.results import Check, Difference, Recheck
from rehearsal_pipeline.report.wording import in_words, worded
from rehearsal_pipeline.stages.write_back.commits import OutsideRepository
from rehearsal_pipeline.stages.write_back.pull_requests import (
    NotDeliverable,
    PullRequestsOff,
    RepositoryNotAllowed,
    deliver,
)
from rehearsal_pipeline.stages.write_back.reconcile import MigrationNotOpened
from rehearsal_pipeline.workspace.settings import load_settings

DRIFT = (Difference(field="table.columns"),)


@pytest.fixture
def forge(github):  # noqa: F811
    github.commit(QUERIES)
    return github


@pytest.fixture
def proof():
    return with_findings(proven(), "shown")


def ruled(proof, **rules):
    return altered(proof, "evidence", policy=Policy(pull_requests=PullRequestRules(**rules)))


def decided(proof, **fields):
    return altered(proof, "packet", decision=proof.packet.decision.model_copy(update=fields))


def objected(proof, verdict):
    return decided(
        proof, objections=(Objection(rule="other", verdict=verdict, text=saying("No.")),)
    )


def checked(proof, outcome):
    return altered(
        proof, "rollback", checks=(Check(name="a", outcome=outcome, text=saying("No.")),)
    )


def consumed(proof, **fields):
    consumers = tuple(c.model_copy(update=fields) for c in proof.evidence.consumers)
    return altered(proof, "evidence", consumers=consumers)


def used(proof, how):
    return with_findings(proof, "shown", uses=(Use(how="shown", line=1), Use(how=how, line=1)))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda p: replace(p, change=None),
        lambda p: replace(p, packet=None),
        lambda p: replace(p, approval=None),
        lambda p: replace(p, rollback=None),
        lambda p: checked(p, "failed"),
        lambda p: checked(p, "unknown"),
        lambda p: objected(p, "review_required"),
        lambda p: altered(p, "context_diff", differences=DRIFT),
        lambda p: objected(detected(p), "blocked"),
        lambda p: replace(detected(p), rejection=Rejection(reason="No.", recorded_by="me")),
        lambda p: ruled(p, repositories=()),
        lambda p: ruled(p, repositories=("acme/other",)),
    ],
)
def test_what_is_not_verified_or_not_allowed_never_reaches_the_forge(forge, proof, spoil):
    with pytest.raises((NotDeliverable, RepositoryNotAllowed)):
        deliver(spoil(deployed(proof)), settings_of(forge))
    assert forge.requests == []


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda p: replace(p, receipt=None), "No receipt"),
        (lambda p: deployed(p, "not_deployed"), "No receipt"),
        (lambda p: deployed(p, "differs"), "deployment that differs"),
        (lambda p: altered(p, "receipt", parents={"packet": "sha256:0"}), "No receipt"),
        (lambda p: ruled(p, repositories=("*",)), "lets no fix merge"),
        (lambda p: used(p, "joined"), "join key"),
        (lambda p: used(p, "grouped"), "groups by"),
        (lambda p: used(p, "aggregated"), "aggregates"),
        (lambda p: used(p, "written"), "writes the column"),
        (lambda p: with_findings(p, "shown", uses=()), "not determined"),
        (lambda p: with_findings(p, "shown", needs_full_refresh=True), "full refresh"),
        (lambda p: consumed(p, path=None), "only adds a file"),
        (lambda p: replace(p, plan_notes=PlanNotes()), "not shown equal"),
        (lambda p: altered(p, "plan_notes", patches_run=("query:summed",)), "not shown equal"),
        (
            lambda p: deployed(
                decided(p, risk=p.packet.decision.risk.model_copy(update={"level": "high"}))
            ),
            "risk is high",
        ),
        (lambda p: deployed(objected(detected(p), "review_required")), "objections"),
    ],
)
def test_a_fix_is_held_with_its_reason(forge, proof, spoil, reason):
    fix = deliver(spoil(deployed(proof)), settings_of(forge)).pull_requests[-1]
    assert (fix.state, forge.read(SHOWN)) == ("open", QUERIES[SHOWN])
    assert reason in held(fix) and reason in forge.pull(fix.number)["body"]


def test_a_statement_that_writes_is_held_though_it_only_filters_by_the_column(forge, proof):
    text = "WITH gone AS (DELETE FROM shop.orders WHERE total = 0 RETURNING id) TABLE gone"
    forge.commit({SHOWN: text})
    proof = deployed(consumed(used(proof, "filtered"), definition=text))
    assert "may write" in held(deliver(proof, settings_of(forge)).pull_requests[1])


def test_the_pack_in_force_can_withdraw_what_the_signed_one_allowed(forge, proof, tmp_path):
    settings = settings_of(forge).model_copy(update={"root": tmp_path})
    (tmp_path / "policy.toml").write_text(POLICY.replace("true", "false"))
    assert "lets no fix" in held(deliver(deployed(proof), settings).pull_requests[1])
    (tmp_path / "policy.toml").write_text(POLICY.replace("acme", "other"))
    with pytest.raises(RepositoryNotAllowed, match="acme/shop"):
        deliver(deployed(proof), settings)


def test_drift_opens_and_merges_nothing_until_a_receipt_explains_it(forge, proof):
    settings, drifted = settings_of(forge), replace(proof, recheck=Recheck(differences=DRIFT))
    with pytest.raises(MigrationNotOpened, match="drifted"):
        deliver(drifted, settings)
    assert "drifted" in in_words(deliver(detected(drifted), settings).skipped[0])
    assert forge.branches() == ["main"]
    deliver(proof, settings)
    for change in (drifted, detected(drifted)):
        assert "drifted" in held(deliver(change, settings).pull_requests[-1])
    assert states(deliver(deployed(drifted), settings)) == ["open", "merged"]


def amend(forge, pull, files, parent="main"):
    """Replace our commit with one that has its message."""
    message = forge.commits[pull.commit]["message"]
    ours = {SHOWN: forge.read(SHOWN, pull.branch)}
    forge.commit(ours | files, parent, message, new_branch=pull.branch)


def put_a_commit_below(forge, pull):
    forge.commit({"theirs.txt": "x"}, new_branch="below")
    amend(forge, pull, {}, "below")


def push_at_the_last_moment(forge, pull):
    forge.before["pulls.merge"] = [lambda: forge.commit({"theirs.txt": "x"}, pull.branch)]


def protect(forge, pull):
    forge.before["pulls.merge"] = [Answer(405, "At least 1 approving review is required")]


def retarget(forge, pull):
    forge.pull(pull.number)["base"]["ref"] = "other"


@pytest.mark.parametrize(
    ("meddle", "reason"),
    [
        (lambda forge, pull: forge.commit({"theirs.txt": "x"}, pull.branch), "no longer contains"),
        (lambda forge, pull: amend(forge, pull, {"deep/theirs.txt": "x"}), "no longer contains"),
        (lambda forge, pull: amend(forge, pull, {SHOWN: "SELECT 1"}), "no longer contains"),
        (put_a_commit_below, "no longer contains"),
        (push_at_the_last_moment, "Head branch was modified"),
        (lambda forge, pull: forge.commit({SHOWN: "SELECT 1"}), "not the file that was proven"),
        (protect, "approving review"),
        (retarget, "no longer goes to main"),
    ],
)
def test_only_the_proven_commit_merges_into_the_proven_file(forge, proof, meddle, reason):
    first = deliver(proof, settings_of(forge))
    meddle(forge, first.pull_requests[1])
    fix = deliver(replace(deployed(proof), delivery=first), settings_of(forge)).pull_requests[1]
    assert fix.state == "open" and "grand_total" not in forge.read(SHOWN)
    assert reason in held(fix) and reason in forge.pull(fix.number)["body"]


def test_a_fix_leaves_out_the_file_that_the_one_before_it_has_just_brought(forge):
    delivery = deliver(sharing_a_file(detected(proven())), settings_of(forge))
    assert states(delivery) == ["merged", "merged"]
    trees = [body["tree"] for name, body in forge.requests if name == "git.create_tree"]
    assert ([len(tree) for tree in trees], forge.read(SHARED.path)) == ([2, 1], SHARED.after)


def test_a_persons_draft_and_words_are_kept(forge, proof):
    deliver(deployed(used(proof, "joined")), settings_of(forge))
    forge.pull(2).update(draft=True, body=forge.pull(2)["body"] + "\nAsk Sam first.")
    assert "made a draft" in held(deliver(deployed(proof), settings_of(forge)).pull_requests[1])
    assert forge.pull(2)["draft"] and forge.pull(2)["body"].endswith("Ask Sam first.")


@pytest.mark.parametrize("remembered", [True, False])
def test_what_a_person_closed_is_not_opened_again(forge, proof, remembered):
    first = deliver(proof, settings_of(forge))
    for number in (1, 2):
        forge.close(number)
    proof = replace(deployed(proof), delivery=first if remembered else None)
    assert states(deliver(proof, settings_of(forge))) == ["closed", "closed"]
    assert (len(forge.pulls()), forge.branches()) == (2, ["main"])


def test_a_newer_packet_has_its_own_branches_and_closes_what_it_supersedes(forge, proof):
    first = deliver(proof, settings_of(forge))
    plan = proof.packet.plan.model_copy(update={"limits": (saying("Another."),)})
    newer = replace(altered(proof, "packet", plan=plan), delivery=first)
    second = deliver(deployed(newer), settings_of(forge))
    assert [pull.number for pull in second.pull_requests] == [3, 4]
    assert second.parents == {"packet": newer.packet.digest}
    assert "supersedes #1, #2," in forge.pull(3)["body"]
    assert [bool(pull["merged_at"]) for pull in forge.pulls()] == [False, False, False, True]
    assert [pull["state"] for pull in forge.pulls()] == ["closed", "closed", "open", "closed"]
    assert "Closed by Rehearsal" in forge.pull(1)["body"]


def test_a_superseded_packet_that_comes_back_gets_its_pull_requests_back(forge, proof):
    plan = proof.packet.plan.model_copy(update={"limits": (saying("Another."),)})
    for each in (proof, altered(proof, "packet", plan=plan), proof):
        delivery = deliver(each, settings_of(forge))
    assert [(p.number, p.state) for p in delivery.pull_requests] == [(1, "open"), (2, "open")]
    assert [pull["state"] for pull in forge.pulls()] == ["open", "open", "closed", "closed"]
    assert "Closed by Rehearsal" not in forge.pull(1)["body"]


@pytest.mark.parametrize(
    ("files", "mode", "reason"),
    [
        ({f"db/{SHOWN}": "SELECT 1"}, "100644", "is not the file that was proven"),
        ({f"db/{SHOWN}": QUERIES[SHOWN]}, "120000", "is not the file that was proven"),
        ({"db/queries": "../queries"}, "120000", "is under a file, link or submodule"),
        ({}, "100644", "is missing"),
    ],
)
def test_a_file_that_is_not_the_proven_one_gets_no_pull_request(forge, proof, files, mode, reason):
    forge.commit(files, mode=mode)
    delivery = deliver(deployed(proof), settings_of(forge, folder="db"))
    assert worded(delivery)["skipped"] == [f"query:shown: In main, db/{SHOWN} {reason}."]
    assert (len(forge.pulls()), len(forge.branches())) == (1, 2)


def test_dbt_files_go_to_the_project_and_its_new_model_waits_for_the_receipt(forge, proof):
    forge.commit({"analytics/models/a.sql": "old"})
    edit = FileEdit(path="models/a.sql", before="old", after="new")
    [patch] = proof.packet.plan.patches
    proof = with_patches(proof, [patch.model_copy(update={"edits": (edit,)})])
    proof = consumed(proof, origin="dbt", kind="model")
    settings = settings_of(forge, folder="db").model_copy(update={"dbt": "../analytics"})
    migration, _, model = deliver(proof, settings).pull_requests
    for path, text in proof.packet.plan.dbt_files.items():
        assert forge.read(f"analytics/{path}", model.branch) == text
        assert forge.read(f"analytics/{path}", migration.branch) is None
    assert "No receipt" in held(model) and forge.pull(model.number)["draft"]
    assert states(deliver(deployed(proof), settings)) == ["open", "merged", "open"]
    assert forge.read("analytics/models/a.sql") == "new"


def test_a_path_outside_the_repository_stops_everything(forge, proof):
    with pytest.raises(OutsideRepository):
        deliver(proof, settings_of(forge).model_copy(update={"dbt": "../analytics"}))
    assert forge.requests == []


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"kind": "gitea"}, "Gitea needs a url"),
        ({"kind": "gitlab"}, "forge.kind"),
        ({"url": "http://git.example"}, "https URL"),
        ({"url": "https://me:hunter2@git.example"}, "no credentials"),
        ({"token": "hunter2"}, "forge.token is invalid: there is no such key"),
        ({"repository": "acme/.."}, "OWNER/NAME"),
        ({"migrations": "../up"}, "inside the repository"),
        ({"folder": "/srv"}, "inside the repository"),
        ({"dbt_folder": "a/.git"}, "inside the repository"),
    ],
)
def test_a_bad_forge_setting_is_explained_without_its_value(tmp_path, fields, message):
    given = {"kind": "github", "repository": "acme/shop"} | fields
    file = tmp_path / "rehearsal.toml"
    file.write_text("[forge]\n" + "".join(f'{key} = "{value}"\n' for key, value in given.items()))
    with pytest.raises(InvalidInput, match=message) as raised:
        load_settings(file)
    assert "hunter2" not in str(raised.value)


def test_pull_requests_are_off_by_default_and_leave_older_packs_their_digest(proof):
    with pytest.raises(PullRequestsOff):
        deliver(proof, load_settings(None))
    assert Policy().digest.startswith("sha256:2389bf7e07fddc01890e962c9c8de593")
    assert Policy(pull_requests=PullRequestRules(merge_fixes=True)).digest != Policy().digest
