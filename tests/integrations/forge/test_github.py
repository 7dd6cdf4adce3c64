"""The GitHub client, on a loopback server that holds it to GitHub's published description."""

import logging
from dataclasses import replace

import pytest
import requests
from pydantic import ValidationError
from support.delivering import (
    QUERIES,
    SHOWN,
    after_each_write,
    deployed,
    kills_until_done,
    proven,
    settings_of,
    states,
    with_findings,
)
from support.github_description import operation
from support.loopback_github import Answer, LoopbackGitHub, github  # noqa: F401
from support.project import saying

from rehearsal_pipeline.forge import api
from rehearsal_pipeline.forge.api import (
    RateLimited,
    Redirected,
    RequestDeclined,
    RequestFailed,
    UnexpectedAnswer,
)
from rehearsal_pipeline.forge.client import NoBaseBranch
from rehearsal_pipeline.forge.connection import MissingToken, open_forge
from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.records.delivery import Delivery
from rehearsal_pipeline.report.wording import in_words, worded
from rehearsal_pipeline.stages.write_back.pull_requests import deliver
from rehearsal_pipeline.stages.write_back.reconcile import MigrationNotOpened
from rehearsal_pipeline.store import format_1

DONE = ["open", "merged", "open"]


@pytest.fixture
def forge(github):  # noqa: F811
    github.commit(QUERIES)
    return github


@pytest.fixture
def waits(forge, monkeypatch):
    class Clock:
        slept = []
        sleep = slept.append
        time = monotonic = staticmethod(lambda: 1000.0 + sum(Clock.slept))

    forge.clock = Clock.time
    monkeypatch.setattr(api, "time", Clock)
    return Clock.slept


def sent(forge, name):
    return [body for called, body in forge.requests if called == name]


def test_the_description_rejects_what_github_does_not_publish():
    with pytest.raises(ValidationError):
        operation("git.create_ref").check({}, {"ref": "refs/heads/a"})
    with pytest.raises(KeyError):
        operation("pulls.update").check({}, {"draft": False})
    with pytest.raises(KeyError):
        operation("pulls.list").check({"limit": "50"}, None)
    with pytest.raises(KeyError):
        operation("pulls.list").answer([{"merged": True}])


@pytest.mark.parametrize("prefix", ["", "/api/v3"])
def test_drafts_become_ready_and_merge_in_the_way_that_the_repository_allows(forge, prefix):
    forge.prefix, forge.allows = prefix, {"allow_squash_merge": True}
    forge.commit({SHOWN: QUERIES[SHOWN]}, mode="100755")
    settings = settings_of(forge, url=forge.url + prefix)
    assert states(deliver(proven(), settings)) == ["open"] * 3
    assert [pull["draft"] for pull in forge.pulls()] == [True] * 3
    delivery = deliver(deployed(proven()), settings)
    assert (states(delivery), [pull["draft"] for pull in forge.pulls()]) == (
        DONE,
        [True, False, False],
    )
    head = delivery.pull_requests[1].commit
    assert sent(forge, "pulls.merge") == [{"sha": head, "merge_method": "squash"}]
    assert forge.files("main")[SHOWN][0] == "100755" and "grand_total" in forge.read(SHOWN)


def test_a_publisher_killed_after_each_write_leaves_one_of_everything(forge):
    assert kills_until_done(proven(), settings_of(forge)) == 12
    assert kills_until_done(deployed(proven()), settings_of(forge)) == 5
    assert states(deliver(deployed(proven()), settings_of(forge))) == DONE
    counts = [len(sent(forge, name)) for name in ("git.create_ref", "pulls.create", "pulls.merge")]
    assert (counts, len(forge.branches())) == ([3, 3, 1], 4)


def test_a_lost_reply_is_looked_for_and_never_sent_again(forge, monkeypatch):
    def lose(unseen):
        if not unseen:
            raise requests.ReadTimeout("timed out")

    after_each_write(monkeypatch.setattr, lose)
    assert states(deliver(deployed(proven()), settings_of(forge))) == DONE
    assert (len(sent(forge, "pulls.create")), len(sent(forge, "pulls.merge"))) == (3, 1)


@pytest.mark.parametrize("step", ["git.create_ref", "pulls.create", "graphql", "pulls.merge"])
def test_a_write_that_failed_is_an_error_and_the_next_run_does_it(forge, step):
    forge.before[step] = [Answer(502)]
    with pytest.raises(RequestFailed, match="HTTP 502"):
        for proof in (proven(), deployed(proven())):
            deliver(proof, settings_of(forge))
    assert states(deliver(deployed(proven()), settings_of(forge))) == DONE
    assert len(forge.pulls()) == 3


@pytest.mark.parametrize("step", ["git.create_ref", "pulls.create"])
def test_a_branch_or_pull_request_that_another_run_just_made_is_adopted(forge, step):
    forge.before[step] = [lambda: deliver(proven(), settings_of(forge))]
    assert [p.number for p in deliver(proven(), settings_of(forge)).pull_requests] == [1, 2, 3]
    assert (len(forge.pulls()), len(sent(forge, step))) == (3, 4)


def test_a_branch_that_exists_with_other_commits_is_left_alone(forge):
    proof = proven()
    with LoopbackGitHub() as other:
        other.commit(QUERIES)
        migration, shown, _ = deliver(proof, settings_of(other)).pull_requests
    for pull in (migration, shown):
        forge.commit({"theirs.txt": "x"}, new_branch=pull.branch)
    theirs = forge.refs[shown.branch]
    with pytest.raises(MigrationNotOpened, match=migration.branch):
        deliver(proof, settings_of(forge))
    assert forge.pulls() == []
    del forge.refs[migration.branch]
    [skipped] = deliver(proof, settings_of(forge)).skipped
    assert in_words(skipped).startswith("query:shown: The branch")
    assert forge.refs[shown.branch] == theirs


def test_every_page_is_read_and_only_from_the_configured_host(forge):
    first = deliver(proven(), settings_of(forge))
    for number in range(4):
        forge.open(f"feature-{number}")
    forge.open(first.pull_requests[1].branch, fork=True)
    with LoopbackGitHub() as elsewhere:
        forge.page_size, forge.next_link = 2, f"{elsewhere.url}/repos/{forge.name}/pulls?page=2"
        forge.requests.clear()
        assert deliver(proven(), settings_of(forge)) == first
    assert ([name for name, _ in forge.requests], elsewhere.requests) == (["pulls.list"] * 4, [])


def test_a_redirect_is_not_followed(forge):
    with LoopbackGitHub() as elsewhere:
        location = {"Location": f"{elsewhere.url}/repos/{forge.name}"}
        forge.before["pulls.list"] = [Answer(301, "Moved Permanently", location)]
        with pytest.raises(Redirected):
            deliver(proven(), settings_of(forge))
    assert elsewhere.requests == []


def test_short_rate_limits_and_failed_reads_are_waited_for(forge, waits):
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1009"}
    forge.before["pulls.list"] = [Answer(403, "API rate limit exceeded", spent), Answer(503)]
    forge.before["pulls.create"] = [Answer(429, "Too many requests", {"retry-after": "7"})]
    assert states(deliver(proven(), settings_of(forge))) == ["open"] * 3
    assert waits == [10, 0.4, 7]


@pytest.mark.parametrize(
    ("answers", "seconds"),
    [
        ([Answer(403, "", {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "2799"})], 1800),
        ([Answer(403, "You have exceeded a secondary rate limit")] * 3, 240),
        ([Answer(429, "", {"retry-after": "1"})] * 3, 1),
    ],
)
def test_a_long_rate_limit_stops_the_run_and_holds_nothing(forge, waits, answers, seconds):
    forge.before["pulls.merge"] = list(answers)
    with pytest.raises(RateLimited, match=f"in {seconds} s"):
        deliver(deployed(proven()), settings_of(forge))
    assert states(deliver(deployed(proven()), settings_of(forge))) == DONE


def test_a_secondary_limit_is_waited_out_for_longer_each_time(forge, waits):
    forge.before["pulls.create"] = [Answer(403, "You have exceeded a secondary rate limit")] * 2
    assert states(deliver(proven(), settings_of(forge))) == ["open"] * 3
    assert waits == [60, 120]


def test_writes_keep_within_eighty_a_minute(forge, waits):
    number = forge.open("main")["number"]
    with open_forge(settings_of(forge).forge) as client:
        pull = client.pull(number)
        for _ in range(81):
            client.edit(pull, title="Again")
    assert (len(waits), sent(forge, "limited")) == (1, [])


def test_where_history_has_to_be_linear_the_fix_is_squashed(forge):
    forge.requires_linear_history = True
    forge.allows |= {"allow_squash_merge": True}
    assert states(deliver(deployed(proven()), settings_of(forge))) == DONE
    assert sent(forge, "pulls.merge")[-1]["merge_method"] == "squash"


def test_without_drafts_the_body_alone_says_to_wait(forge):
    forge.has_drafts = False
    deliver(proven(), settings_of(forge))
    assert not forge.pull(2)["draft"] and "Do not merge yet" in forge.pull(2)["body"]


def test_an_error_that_graphql_sends_as_a_success_is_an_error(forge):
    deliver(proven(), settings_of(forge))
    forge.before["graphql"] = [Answer(200, errors=[{"message": "Resource not accessible"}])]
    with pytest.raises(EnvironmentFailure, match="left #2 a draft: Resource not accessible"):
        deliver(deployed(proven()), settings_of(forge))


def test_a_repeat_costs_one_request_and_skipped_fixes_add_only_their_folders(forge):
    settings, proof = settings_of(forge), deployed(proven())
    first = deliver(proof, settings)
    forge.requests.clear()
    assert deliver(replace(proof, delivery=first), settings) == first
    assert [name for name, _ in forge.requests] == ["pulls.list"]

    with LoopbackGitHub() as empty:
        first = Delivery.model_validate_json(deliver(proof, settings_of(empty)).model_dump_json())
        empty.requests.clear()
        assert deliver(replace(proof, delivery=first), settings_of(empty)) == first
        assert (len(first.skipped), len(sent(empty, "pulls.list"))) == (2, 1)
        empty.commit(QUERIES)
        assert states(deliver(replace(proof, delivery=first), settings_of(empty))) == DONE


def test_a_delivery_in_format_1_keeps_its_sentences_and_is_carried_on(forge):
    forge.commit({SHOWN: "SELECT 1"})
    settings = settings_of(forge)
    first = deliver(proven(), settings)
    sentences = worded(first)
    assert sentences["skipped"] == [
        f"query:shown: In main, {SHOWN} is not the file that was proven."
    ]
    assert [pull["held"] for pull in sentences["pull_requests"]] == [
        None,
        "No receipt shows the migration deployed yet. query:summed aggregates the column.",
    ]
    old = format_1.read_record(Delivery, sentences | {"format": 1}, parent=None)
    assert (old.skipped[0].code, worded(old)) == ("stored_sentence", sentences)
    assert deliver(replace(proven(), delivery=old), settings) == first
    forge.commit(QUERIES)
    assert states(deliver(replace(deployed(proven()), delivery=old), settings)) == DONE
    assert len(forge.pulls()) == 3


def test_the_longest_texts_still_fit(forge):
    proof = with_findings(proven(), "shown", reason=saying("<" * 100_000))
    long_enough = with_findings(proof, "shown", reason=saying("<" * 1000))
    findings = proof.impact.findings + long_enough.impact.findings * 499
    proof = replace(proof, impact=proof.impact.model_copy(update={"findings": findings}))
    assert states(deliver(proof, settings_of(forge))) == ["open"] * 2
    assert "And 480 more" in forge.pull(1)["body"]


def test_the_token_reaches_no_log_error_or_record(forge, caplog):
    caplog.set_level(logging.DEBUG)
    forge.before["pulls.merge"] = [Answer(405, f"{forge.token} may not merge")]
    shown = deliver(deployed(proven()), settings_of(forge)).model_dump_json()
    forge.before["pulls.list"] = [Answer(401, f"{forge.token} is revoked")]
    with pytest.raises(RequestDeclined, match="is revoked") as raised:
        deliver(proven(), settings_of(forge))
    assert "may not merge" in shown
    assert forge.token not in f"{shown}{raised.value}{caplog.text}{forge.pulls()}"


@pytest.mark.parametrize("token", ["", "two\nlines"])
def test_a_missing_or_malformed_token_is_named(forge, monkeypatch, token):
    monkeypatch.setenv("REHEARSAL_FORGE_TOKEN", token)
    with pytest.raises(MissingToken):
        deliver(proven(), settings_of(forge))


def test_a_wrong_repository_branch_or_server_is_explained(forge, waits):
    with pytest.raises(RequestDeclined, match="HTTP 404.*the repository"):
        deliver(proven(), settings_of(forge, repository="acme/other"))
    with pytest.raises(NoBaseBranch, match="trunk"):
        deliver(proven(), settings_of(forge, base="trunk"))
    forge.before["pulls.list"] = [Answer(200, "Welcome")]
    with pytest.raises(UnexpectedAnswer):
        deliver(proven(), settings_of(forge))
    forge.before["pulls.list"] = [Answer(500)] * 3
    with pytest.raises(RequestFailed, match="HTTP 500"):
        deliver(proven(), settings_of(forge))
