"""Pull requests on a real Gitea. Its pushes are slow, so each test tells a longer story."""

import re
from dataclasses import replace

import pytest
import requests
from support.delivering import (
    QUERIES,
    ROW,
    SHARED,
    SHOWN,
    SUMMED,
    after_each_write,
    altered,
    deployed,
    detected,
    held,
    kills_until_done,
    proven,
    settings_of,
    sharing_a_file,
    states,
    with_findings,
)
from support.gitea import gitea  # noqa: F401
from support.project import saying

from rehearsal_pipeline.forge.api import RequestDeclined, RequestFailed
from rehearsal_pipeline.model.records.plan import PlanNotes
from rehearsal_pipeline.report import pull_requests
from rehearsal_pipeline.report.diffs import fixes
from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.stages.write_back.pull_requests import deliver


@pytest.fixture
def forge(gitea):  # noqa: F811
    return gitea


def test_a_publisher_killed_after_each_write_leaves_one_of_everything(forge):
    crowd = {f"queries/other{number}.sql": "" for number in range(12)}  # more than a page
    forge.commit(crowd | QUERIES)
    proof, settings = proven(), settings_of(forge)
    assert kills_until_done(replace(proof, write_back=None), settings) == 6
    waiting = deliver(proof, settings)
    migration, shown, summed = waiting.pull_requests
    assert [pull["draft"] for pull in forge.pulls()] == [True] * 3
    assert held(shown) == "No receipt shows the migration deployed yet."
    assert "**Do not merge yet.**" in forge.pull(shown.number)["body"]
    folder = f"migrations/{proof.change}/{proof.packet.digest[7:19]}"
    for name in ("migration.sql", "validate.sql", "rollback.sql", "decision.md", "impact.json"):
        assert forge.read(f"{folder}/{name}", migration.branch) == all_artifacts(proof)[name]

    forge.merge(migration.number)
    assert deliver(replace(proof, delivery=waiting), settings).migration_is_merged
    assert forge.read(SHOWN) == QUERIES[SHOWN]

    assert kills_until_done(deployed(proof), settings) == 5
    done = deliver(deployed(proof), settings)
    assert states(done) == ["merged", "merged", "open"]
    assert [pull.commit for pull in done.pull_requests] == [p.commit for p in waiting.pull_requests]
    assert forge.branches() == sorted(["main", *(pull.branch for pull in done.pull_requests)])
    assert [pull["draft"] for pull in forge.pulls()] == [False] * 3
    assert forge.read(SHOWN) == fixes(proof.evidence, proof.packet.plan)[0].edits[0].after
    assert forge.read(SUMMED) == QUERIES[SUMMED]
    assert held(done.pull_requests[2]) == "query:summed aggregates the column."
    assert "aggregates the column" in forge.pull(summed.number)["body"]
    assert not any(ROW in pull["body"] for pull in forge.pulls())


def test_fixes_that_add_the_same_file_all_merge_though_every_reply_is_lost(forge, monkeypatch):
    forge.commit(QUERIES)
    proof, lost = sharing_a_file(detected(proven())), []

    def lose(_):
        lost.append(True)
        raise requests.ConnectionError("The connection was reset")

    with monkeypatch.context() as patched:
        after_each_write(patched.setattr, lose)
        unproven = deliver(replace(proof, plan_notes=PlanNotes()), settings_of(forge))
    assert (states(unproven), len(lost)) == (["open", "open"], 4)
    with monkeypatch.context() as patched:
        after_each_write(patched.setattr, lose)
        for _ in range(2):  # each run ends when it has lost the reply to an edit of a body
            with pytest.raises(RequestFailed, match="PATCH"):
                deliver(proof, settings_of(forge))
    assert states(deliver(proof, settings_of(forge))) == ["merged", "merged"]
    assert (len(forge.pulls()), forge.read(SHARED.path)) == (2, SHARED.after)
    assert "grand_total" in forge.read(SHOWN) and "grand_total" in forge.read(SUMMED)


def test_what_a_person_pushed_is_not_merged_and_what_they_closed_stays_closed(forge):
    forge.commit(QUERIES)
    forge.call("POST", "/branches", new_branch_name="release/1")
    proof = detected(with_findings(proven(), "shown"))
    settings = settings_of(forge, base="release/1")
    [pull] = deliver(with_findings(proof, "shown", uses=()), settings).pull_requests
    forge.commit({"theirs.txt": "x"}, pull.branch)
    [pushed_to] = deliver(proof, settings).pull_requests
    assert "no longer contains just the commit" in held(pushed_to)
    forge.close(pull.number)
    assert states(deliver(proof, settings)) == ["closed"]
    assert (len(forge.pulls()), forge.branches()) == (1, ["main", "release/1"])


def test_gitea_shows_hostile_names_as_text(forge):
    hostile = (
        "@acme #1 !1 acme/shop#1 <img src=x> <!-- /rehearsal --> [a](b) ![a](b) `c` $d$ :smile: "
        "https://x.example www.x.example a@x.example &#64;acme\n\n# big postgres://u:hunter2@h/db"
    )
    said = saying(hostile)
    proof = with_findings(altered(proven(), "request", column=hostile), "shown", reason=said)
    [fix] = fixes(proof.evidence, proof.packet.plan)
    fix_body = pull_requests.with_status(pull_requests.fix_body(proof, fix), said, [said])

    def active(text):
        options = {"Text": text, "Mode": "comment", "Context": f"/{forge.name}"}
        html = forge.client.post("/markup", json=options).raise_for_status().text
        return re.findall(r'<a |<img|<h1|class="(?:emoji|language-math)|hunter2', html)

    assert len(active(hostile)) > 8
    assert active(fix_body) == active(pull_requests.migration_body(proof)) == []
    assert not re.search(r"[@#!<\[\n/]", pull_requests.fix_title(proof, fix))


def test_a_wrong_token_is_named_and_not_shown(forge, monkeypatch):
    monkeypatch.setenv("REHEARSAL_FORGE_TOKEN", "0123456789abcdef" * 2 + "01234567")
    with pytest.raises(RequestDeclined, match="HTTP 401.*REHEARSAL_FORGE_TOKEN") as raised:
        deliver(proven(), settings_of(forge))
    assert "0123456789abcdef" not in str(raised.value)
