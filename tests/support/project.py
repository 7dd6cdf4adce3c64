"""Helpers that drive the product as a user would."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import pytest

from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.packet import signed_text
from rehearsal_pipeline.model.records.request import (
    ContractRequest,
    ExpandChange,
    RenameRequest,
)
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.pipeline.check import preview
from rehearsal_pipeline.pipeline.run_stage import run_stage
from rehearsal_pipeline.report.wording import in_words, worded
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.stages.packet.compile import plan_packet, signed_artifacts
from rehearsal_pipeline.stages.rehearsal.run import rehearse_and_roll_back
from rehearsal_pipeline.stages.request.parse import parse_change
from rehearsal_pipeline.workspace.settings import Settings, load_settings
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace
from support.forking import REHEARSAL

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
    return parse_change(json.dumps(given), "request.json", Settings())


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


def remarks(proof):
    """The evidence's remarks as one text. Some are messages."""
    return " ".join(worded(proof.evidence_notes, include={"remarks"})["remarks"])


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


class Unrehearsed(Proof):
    """A proof that stops early. Asking for its verdict is an error, and not an empty answer."""

    @property
    def checks(self):
        raise AssertionError("Nothing was rehearsed. Use check() for checks and verdicts.")

    state = verdict = obstacles = reason = checks


def run_until(stage, request, settings):
    """The stages of `rehearsal check`, up to `impact` or `packet`."""
    with collect_evidence(request, settings) as loaded:
        evidence, operation = loaded.evidence, loaded.operation
        impact, impact_notes = measure_impact(operation, evidence, loaded.notes)
        proof = Unrehearsed(
            request=request,
            evidence=evidence,
            impact=impact,
            evidence_notes=loaded.notes,
            impact_notes=impact_notes,
        )
        if stage == "impact":
            return proof
        packet, plan_notes = plan_packet(operation, evidence, impact)
        artifacts = signed_artifacts(evidence, packet.plan)
        return replace(proof, packet=packet, plan_notes=plan_notes, artifacts=artifacts)


def check_impact(folder, schema, queries=None, request=None, **settings):
    """Like `check`, for a test that reads only evidence and effects."""
    given = settings_for(folder, schema, queries, **settings)
    return run_until("impact", request or rename(), given)


def check_packet(folder, schema, queries=None, request=None, **settings):
    """Like `check`, for a test that also reads patches, objections or scripts, and no verdict."""
    given = settings_for(folder, schema, queries, **settings)
    return run_until("packet", request or rename(), given)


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
    """Each consumer's finding in words, together with its patch if a packet was planned."""
    by_id = {}
    for finding in (*proof.impact.findings, *proof.impact_notes.out_of_reach):
        fields = dict(finding)
        if proof.packet:
            patch = proof.packet.plan.patch_of(finding.id)
            fields |= dict(patch)
            fields["patch_note"] = in_words(patch.note) if patch.note else None
        fields["reason"] = in_words(finding.reason)
        by_id[finding.id] = SimpleNamespace(**fields)
    return by_id


def effects(proof):
    return {name: finding.effect for name, finding in findings(proof).items()}


def cli(folder, *arguments, stdin="", env=None, fresh=False):
    """`rehearsal ARGUMENTS` in a process of its own.

    That is a fork which has its imports done. With `fresh`, or a variable that Python reads as it
    starts, it is a new interpreter.
    """
    if fresh or any(name.startswith(("PYTHON", "LC_", "LANG")) for name in env or {}):
        program = ["-m", "rehearsal_pipeline"]
    else:
        program = ["-I", "-S", REHEARSAL.script]
    return subprocess.run(
        [sys.executable, *program, *map(str, arguments)],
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

    def keep_one_query(self):
        """Leave only the tables and one query file, which takes a fraction of the time to prove."""
        schema = self.root / "schema.sql"
        kept = re.findall(r"^CREATE (?:SCHEMA|TABLE) .*?;", schema.read_text(), re.M | re.S)
        schema.write_text("\n".join(kept))
        self.edit("rehearsal.toml", ', "rows.sql"', "")
        self.edit("rehearsal.toml", '"queries"', '"queries/order_history.sql"')
        return self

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
