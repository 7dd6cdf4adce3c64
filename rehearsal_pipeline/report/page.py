"""The report of a change. As `report.html` it is one file, with nothing to fetch."""

from collections import Counter
from dataclasses import replace
from typing import Any

from jinja2 import Template

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import NOT_SAFE
from rehearsal_pipeline.report import signing
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.diffs import diff
from rehearsal_pipeline.report.documents import subject_of
from rehearsal_pipeline.report.drift import drift_row
from rehearsal_pipeline.report.findings import finding_in_words, further_objections
from rehearsal_pipeline.report.graph import HEIGHT, MAX_LISTED, WIDTH, lineage_graph
from rehearsal_pipeline.report.guidance import BASES
from rehearsal_pipeline.report.html import environment, finished
from rehearsal_pipeline.report.migration.objects import object_in_words
from rehearsal_pipeline.report.migration.script import annotated, annotated_down, stretches
from rehearsal_pipeline.report.migration.timeline import (
    by_waiting,
    held_in_words,
    transaction_in_words,
)
from rehearsal_pipeline.report.migration.way_back import DOWN_OUTCOMES
from rehearsal_pipeline.report.receipt import OUTCOMES
from rehearsal_pipeline.report.stages import stages_of, standing_of
from rehearsal_pipeline.report.summary import affected_statements, lock_in_words, summary
from rehearsal_pipeline.report.wording import marking_code

REPORT = "report.html"
_VERBS = {"breaks": "breaks", "changes": "changes", "unknown": "may affect"}
_HELPERS = {
    "affected_statements": affected_statements,
    "annotated": annotated,
    "annotated_down": annotated_down,
    "bases": BASES,
    "box": (WIDTH, HEIGHT),
    "by_waiting": by_waiting,
    "diff": diff,
    "down_outcomes": DOWN_OUTCOMES,
    "drift_row": drift_row,
    "finding_in_words": finding_in_words,
    "held_in_words": held_in_words,
    "lock_in_words": lock_in_words,
    "max_beside": 6,  # consumers beside a line. The table below the script has them all
    "max_listed": MAX_LISTED,
    "object_in_words": object_in_words,
    "receipt_outcomes": OUTCOMES,
    "signing": signing,
    "stretches": stretches,
    "transaction_in_words": transaction_in_words,
    "withheld": (),  # the consumers whose SQL is not to be shown
}


def render_page(proof: Proof) -> str:
    """Without the other changes on its tables, which move on while a file does not."""
    template = environment().get_template("report.html.j2")
    return render_report(template, replace(proof, related=tuple))


def render_report(template: Template, proof: Proof, **more: Any) -> str:
    with marking_code():
        return finished(template.render(_HELPERS | _facts(proof) | more))


def _facts(proof: Proof) -> dict[str, Any]:
    shown = summary(proof)
    consumers = proof.evidence.consumers if proof.evidence else ()
    effects = Counter(consumer["effect"] for consumer in shown["consumers"])
    so_far = proof.checks
    if proof.packet and not so_far:  # nothing has run, but the artifacts were read
        so_far = list(proof.packet.checks)
    checks = sorted(so_far, key=lambda check: check.outcome == "passed")
    outcomes = Counter(check.outcome for check in checks)
    is_migration = shown["operation"] == "migration"
    distant = {finding.id for finding in proof.impact_notes.out_of_reach}
    safe = [consumer for consumer in shown["consumers"] if consumer["effect"] not in NOT_SAFE]
    return {
        "s": shown,
        "proof": proof,
        "standing": standing_of(proof),
        "stages": {} if proof.preview else stages_of(proof),
        "is_migration": is_migration,
        "objections": further_objections(shown) if is_migration else shown["objections"],
        "names": ConsumerNames(proof),
        "subject": subject_of(proof),
        "unsafe": [c for c in shown["consumers"] if c["effect"] in NOT_SAFE],
        "others": [consumer for consumer in safe if consumer["id"] not in distant],
        "distant": [consumer for consumer in safe if consumer["id"] in distant],
        "reach": ", ".join(f"{verb} {effects[e]:,}" for e, verb in _VERBS.items() if effects[e]),
        "checks": checks,
        "outcomes": ", ".join(f"{number} {outcome}" for outcome, number in outcomes.items()),
        "definitions": {consumer.id: consumer.definition for consumer in consumers},
        "graph": lineage_graph(proof),
    }
