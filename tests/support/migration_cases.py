"""The cases of tests/data/migrations. Their answers are model-written."""

import re

import yaml

from rehearsal_pipeline.model.records.impact import NOT_SAFE
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sandbox.sandbox import open_sandbox
from rehearsal_pipeline.stages.evidence.sources import gather
from rehearsal_pipeline.stages.request.parse import parse_change
from support.project import DATA, run_until, settings_for

FOLDER = DATA / "migrations"
BASE = (FOLDER / "base.sql").read_text()
EFFECTS = ("unaffected", "widens", "unknown", "changes", "breaks", "not_safe")


def cases(name):
    return yaml.safe_load((FOLDER / f"{name}.yaml").read_text())


def base_sandbox(folder, config):
    """With base.sql, on the PostgreSQL that --pg names."""
    [major] = (config.getoption("--pg") or [None])[-1:]
    source = gather(None, settings_for(folder, BASE, pg_version=major), None, None)
    return open_sandbox(source.snapshot, source.rows, 60)


def in_schema(text, schema):
    """Each case is written for the schema `s`, and starts its roles' names with `s_`."""
    return re.sub(r"\bs(?=\b|_)", schema, text)


def queries_of(case, schema="s"):
    """By name: each statement, and its expected effect."""
    listed = [(sql, effect) for effect in EFFECTS for sql in case.get(effect, ())]
    return {
        f"{schema}{number}": (in_schema(sql, schema), effect)
        for number, (sql, effect) in enumerate(listed)
    }


def judged(folder, schema, up, queries=None, down=None, **settings):
    """The proof of a migration, up to its impact."""
    given = settings_for(folder, schema, queries, **settings)
    request = parse_change(up, "m.sql", given, down=down, as_written=True)
    return run_until("impact", request, given)


def effects_in(proof):
    findings = (*proof.impact.findings, *proof.impact_notes.out_of_reach)
    return {finding.id: "widens" if finding.widens else finding.effect for finding in findings}


def assert_effects(proof, case, schema="s"):
    effects = effects_in(proof)
    wanted = dict(queries_of(case, schema).values())
    found = {}
    for name, (sql, expected) in queries_of(case, schema).items():
        effect = effects[f"query:{name}"]
        found[sql] = "not_safe" if expected == "not_safe" and effect in NOT_SAFE else effect
    assert found == wanted, [in_words(f.reason) for f in proof.impact.having(NOT_SAFE)]
    inside = {
        name: effect
        for name, effect in effects.items()
        if re.match(rf"(?!query:)\w+:{schema}[._]", name) and effect in NOT_SAFE
    }
    assert inside == {in_schema(name, schema): e for name, e in case.get("inside", {}).items()}
