"""A small verified change, and ways to deliver it to GitHub or Gitea."""

import atexit
import multiprocessing
import os
import shutil
import signal
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import requests

from rehearsal_pipeline.forge.settings import ForgeSettings
from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.records.delivery import Receipt
from rehearsal_pipeline.model.records.plan import FileEdit
from rehearsal_pipeline.report.diffs import fixes
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.stages.write_back.pull_requests import deliver
from rehearsal_pipeline.workspace.settings import Settings
from support.project import ORDERS, PROVE, Project

SHOWN, SUMMED = "queries/shown.sql", "queries/summed.sql"
QUERIES = {
    SHOWN: "SELECT id, total FROM shop.orders\n",
    SUMMED: "SELECT sum(total) FROM shop.orders\n",
}
SHARED = FileEdit(path="models/sources.yml", after="version: 2\n")
ROW = "a-private-note"
POLICY = """
name = "team"
version = 1
[pull_requests]
repositories = ["acme/*"]
merge_fixes = true
"""


@cache
def _project():
    root = Path(tempfile.mkdtemp(prefix="rehearsal-delivering-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    (root / "queries").mkdir()
    files = QUERIES | {
        "schema.sql": f"{ORDERS} INSERT INTO shop.orders (total, note) VALUES (7, '{ROW}');",
        "policy.toml": POLICY,
        "rehearsal.toml": 'source = "schema.sql"\nqueries = "queries"\npolicy = "policy.toml"\n',
        "allowed_signers": f"postgres {ssh.make_key(root / 'owner_key')}\n",
    }
    for name, text in files.items():
        (root / name).write_text(text)
    project = Project(root)
    project.plan()
    project.sign()
    return root, project.run(*PROVE)


def proven():
    """Its pull requests are the migration, the fix that may merge, and the one that may not."""
    return _project()[1]


def deployed(proof, outcome="matches"):
    return replace(proof, receipt=Receipt(parents=parents(proof.packet), outcome=outcome))


def altered(proof, record, **fields):
    return replace(proof, **{record: getattr(proof, record).model_copy(update=fields)})


def detected(proof):
    return altered(replace(proof, approval=None), "request", detected="urn:li:dataset:orders")


def with_findings(proof, *names, **fields):
    """Only these findings, each with `fields` replaced."""
    kept = [f for f in proof.impact.findings if f.id.removeprefix("query:") in names]
    names = {finding.id for finding in kept}
    proof = altered(proof, "impact", findings=tuple(f.model_copy(update=fields) for f in kept))
    return with_patches(proof, [p for p in proof.packet.plan.patches if p.id in names])


def with_patches(proof, patches):
    plan = proof.packet.plan.model_copy(update={"patches": tuple(patches)})
    return altered(proof, "packet", plan=plan)


def sharing_a_file(proof):
    """Both fixes are low risk, and add SHARED."""
    uses, plan = proof.impact.findings[0].uses, proof.packet.plan
    patches = [
        plan.patch_of(fix.mends[0].id).model_copy(update={"edits": (*fix.edits, SHARED)})
        for fix in fixes(proof.evidence, plan)
    ]
    findings = (proof.impact.finding_of(p.id).model_copy(update={"uses": uses}) for p in patches)
    return with_patches(altered(proof, "impact", findings=tuple(findings)), patches)


def settings_of(forge, **options):
    kind = "gitea" if hasattr(forge, "client") else "github"
    given = {"kind": kind, "url": forge.url, "repository": forge.name} | options
    return Settings(root=_project()[0], policy="policy.toml", forge=ForgeSettings(**given))


def states(delivery):
    return [pull.state for pull in delivery.pull_requests]


def held(pull):
    return in_words(pull.held)


def after_each_write(patch, event):
    """`event` comes when the forge has done a write, and before the publisher learns of it."""
    send = requests.Session.send

    def sending(session, request, **options):
        response = send(session, request, **options)
        unseen = request.path_url.endswith(("/git/trees", "/git/commits"))
        if request.method != "GET" and response.ok:
            event(unseen)
        return response

    patch(requests.Session, "send", sending)


def kills_until_done(proof, settings):
    """Runs the publisher again and again, killing each run one write further than the last."""

    def run(spared):
        def die(unseen):
            # Git objects that no branch points to are not progress, and are made anew.
            if not (unseen and spared and spared.pop()):
                os.kill(os.getpid(), signal.SIGUSR1 if unseen else signal.SIGKILL)

        after_each_write(setattr, die)
        deliver(proof, settings)

    spared = []
    for kills in range(50):
        process = multiprocessing.get_context("fork").Process(target=run, args=(spared,))
        process.start()
        process.join()
        if process.exitcode == 0:
            return kills
        assert process.exitcode in (-signal.SIGKILL, -signal.SIGUSR1)
        spared = [*spared, True] if process.exitcode == -signal.SIGUSR1 else []
    raise AssertionError("The publisher never ran out of things to write")
