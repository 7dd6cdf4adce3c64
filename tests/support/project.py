"""Helpers that drive the product as a user would."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import pytest

from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.packet import signed_text
from rehearsal_pipeline.model.records.request import (
    ContractRequest,
    ExpandChange,
    RenameRequest,
)
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.pipeline.check import preview
from rehearsal_pipeline.pipeline.run_stage import run_stage
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.stages.packet.compile import plan_packet, signed_artifacts
from rehearsal_pipeline.stages.rehearsal.run import rehearse_and_roll_back
from rehearsal_pipeline.stages.request.parse import parse_change
from rehearsal_pipeline.workspace.settings import Settings, load_settings
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

DATA = Path(__file__).parents[1] / "data"
SHOP = Path(str(files("rehearsal_pipeline.fixtures") / "shop"))
ORDERS_URN = "urn:li:dataset:(urn:li:dataPlatform:postgres,store.shop.orders,PROD)"
OWNER = "sample.owner@shop.example"
PLAN = ("request", "evidence", "impact", "packet")
PROVE = ("approval", "context_diff", "rehearsal", "write_back")
ORDERS = """
    CREATE SCHEMA shop;
    CREATE TABLE shop.orders (
        id serial PRIMARY KEY, status text NOT NULL DEFAULT 'new', total int NOT NULL, note text);
"""
APPLICATION = {"count": "SELECT count(*) FROM shop.orders"}  # no column change affects it
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def rename(table="shop.orders", column="total", to="grand_total"):
    *schema, name = table.split(".", 1)
    return RenameRequest(
        operation="rename_column",
        schema_name=schema[0] if schema else None,
        table=name,
        column=column,
        to=to,
    )


def request(operation, table="shop.orders", column="total", **fields):
    given = {"operation": operation, "table": table, "column": column, **fields}
    return parse_change(json.dumps(given), "request.json")[0]


def contract_of(proof, **options):
    """As if the previewed change had been verified and stored."""
    evidence = proof.evidence
    earlier = ExpandChange(
        change=proof.request.change_id,
        packet=proof.packet.digest,
        request=proof.request,
        view_name=evidence.view_name,
        new_name=evidence.new_name,
        validation=proof.artifacts["validate.sql"],
    )
    return ContractRequest(
        operation="contract",
        schema_name=evidence.table.schema_name,
        table=evidence.table.name,
        column=evidence.column,
        completes=earlier,
        **options,
    )


def deploy(database, proof, *names):
    for name in names:
        done = database.psql(proof.artifacts[f"{name}.sql"])
        assert done.returncode == 0, done.stderr


def saying(text):
    """A message that reads exactly so."""
    return message("stored_sentence", text=text)


def rules(proof):
    return {objection.rule: objection.verdict for objection in proof.objections}


def settings_for(folder, schema, queries=None, **settings):
    """Settings over a schema and queries that are written into `folder`."""
    if schema is not None:
        (folder / "schema.sql").write_text(schema, "utf-8")
        settings["source"] = ("schema.sql",)
    for name, text in (queries or {}).items():
        (folder / "queries").mkdir(exist_ok=True)
        (folder / "queries" / f"{name}.sql").write_bytes(text.encode())
        settings["queries"] = ("queries",)
    return Settings(root=folder, **settings)


def check(folder, schema, queries=None, request=None, **settings):
    return preview(request or rename(), None, settings_for(folder, schema, queries, **settings))


@contextmanager
def failures_of(folder, schema, change, queries=None, **settings):
    """The checks that fail when an artifact is extended, or replaced by way of a function."""
    with collect_evidence(change, settings_for(folder, schema, queries, **settings)) as found:
        impact, _ = measure_impact(found.operation, found.evidence, found.notes)
        packet, _ = plan_packet(found.operation, found.evidence, impact)
        artifacts = signed_artifacts(found.evidence, packet.plan)

        def run(name="migration.sql", edit="", plan=packet.plan, listed=True):
            edited = edit(artifacts[name]) if callable(edit) else artifacts[name] + edit
            scripts = artifacts | {name: edited}
            digests = packet.artifacts | ({name: digest_of(edited.encode())} if listed else {})
            signed = packet.model_copy(update={"artifacts": digests, "plan": plan})
            stages = rehearse_and_roll_back(
                found.operation, found.evidence, impact, signed, scripts
            )
            checks = (check for stage in stages for check in stage.checks)
            return {c.name: in_words(c.text) for c in checks if c.outcome != "passed"}

        run.plan, run.artifacts = packet.plan, artifacts
        yield run


def findings(proof):
    """Each consumer's finding in words, together with its patch."""
    found = {}
    for finding in (*proof.impact.findings, *proof.impact_notes.out_of_reach):
        patch = proof.packet.plan.patch_of(finding.id)
        words = {
            "reason": in_words(finding.reason),
            "patch_note": patch.note and in_words(patch.note),
        }
        found[finding.id] = SimpleNamespace(**(dict(finding) | dict(patch) | words))
    return found


def effects(proof):
    return {name: finding.effect for name, finding in findings(proof).items()}


def cli(folder, *arguments, stdin="", env=None):
    return subprocess.run(
        [sys.executable, "-m", "rehearsal_pipeline", *map(str, arguments)],
        cwd=folder,
        input=stdin,
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        check=False,
    )


@dataclass
class Project:
    """A copy of the sample shop, with keys for an owner and for a stranger."""

    root: Path
    change: str = rename().change_id

    @classmethod
    def create(cls, root):
        shutil.copytree(SHOP, root)
        keys = {OWNER: "owner_key", "stranger@shop.example": "stranger_key"}
        lines = [f"{name} {ssh.make_key(root / key)}\n" for name, key in keys.items()]
        (root / "allowed_signers").write_text("".join(lines))
        return cls(root)

    def copy(self, root):
        return Project(Path(shutil.copytree(self.root, root)))

    @property
    def workspace(self):
        return Workspace(load_settings(self.root / "rehearsal.toml"))

    @property
    def stored(self):
        return StoredChange(self.workspace, self.change)

    @property
    def proof(self):
        return self.stored.proof()

    def run(self, *stages):
        return [run_stage(self.workspace, self.change, stage) for stage in stages][-1]

    def plan(self):
        submissions.submit(self.workspace, rename())
        return self.run(*PLAN)

    def sign(self, key="owner_key", digest=None, resolution=None):
        text = digest or signed_text(self.proof.packet.digest, self.proof.renewal, resolution)
        signature = ssh.sign(text, self.root / key)
        return submissions.add_signature(self.workspace, self.change, signature, resolution)

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def append(self, name, text):
        with (self.root / name).open("a") as file:
            file.write(text)

    def ingest(self, *proposals):
        (self.root / "catalog" / "zz-later.json").write_text(json.dumps(proposals))


def upsert(urn, aspect, value):
    return {
        "entityType": urn.split(":")[2],
        "entityUrn": urn,
        "changeType": "UPSERT",
        "aspectName": aspect,
        "aspect": {"json": value},
    }
