"""`report.html`: one page, with nothing to fetch, from which an owner can decide."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import NOT_SAFE
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.diffs import diff
from rehearsal_pipeline.report.documents import capitalized, subject_of
from rehearsal_pipeline.report.findings import finding_in_words, further_objections
from rehearsal_pipeline.report.graph import HEIGHT, WIDTH, lineage_graph
from rehearsal_pipeline.report.guidance import BASES, signers, signing_command
from rehearsal_pipeline.report.migration.objects import object_in_words
from rehearsal_pipeline.report.migration.script import annotated, annotated_down, stretches
from rehearsal_pipeline.report.migration.timeline import (
    by_waiting,
    held_in_words,
    transaction_in_words,
)
from rehearsal_pipeline.report.migration.way_back import DOWN_OUTCOMES
from rehearsal_pipeline.report.summary import (
    affected_statements,
    lock_in_words,
    summary,
)

REPORT = "report.html"
# A browser would hide these, or let them reorder the text around a name.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_BESIDE_A_LINE = 6  # consumers. The table below the script has them all
_VERBS = {"breaks": "breaks", "changes": "changes", "unknown": "may affect"}


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("rehearsal_pipeline.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        capitalized=capitalized, changed_lines=_changed_lines, marked_lines=_marked_lines
    )
    environment.globals.update(
        annotated=annotated,
        annotated_down=annotated_down,
        stretches=stretches,
        by_waiting=by_waiting,
        held_in_words=held_in_words,
        transaction_in_words=transaction_in_words,
        object_in_words=object_in_words,
        down_outcomes=DOWN_OUTCOMES,
        max_beside=_MAX_BESIDE_A_LINE,
    )
    environment.tests["web_address"] = re.compile(r"https?://\S+", re.IGNORECASE).fullmatch
    return environment.get_template("report.html.j2")


def _changed_lines(after: str, before: str) -> str:
    before, after = (text.strip().rstrip(";") + "\n" for text in (before, after))
    return "\n".join(diff("", before, after).split("\n")[3:])


def _marked_lines(patch: str) -> Iterator[tuple[str, str]]:
    """Each line of a diff, with its CSS class."""
    lines = patch.removesuffix("\n").split("\n")
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        # A removed SQL comment starts as a header does, but has no `+++` line after it.
        is_header = line.startswith(("@@", "+++ ")) or (line[:4], following[:4]) == ("--- ", "+++ ")
        kind = "place" if is_header else {"+": "added", "-": "removed"}.get(line[:1], "")
        yield kind, line


def render_page(proof: Proof) -> str:
    shown = summary(proof)
    consumers = proof.evidence.consumers if proof.evidence else ()
    effects = Counter(consumer["effect"] for consumer in shown["consumers"])
    so_far = proof.checks
    if proof.packet and not so_far:  # nothing has run, but the artifacts were read
        so_far = list(proof.packet.checks)
    checks = sorted(so_far, key=lambda check: check.outcome == "passed")
    outcomes = Counter(check.outcome for check in checks)
    is_migration = shown["operation"] == "migration"
    page = _template().render(
        s=shown,
        proof=proof,
        is_migration=is_migration,
        objections=further_objections(shown) if is_migration else shown["objections"],
        names=ConsumerNames(proof),
        subject=subject_of(proof),
        unsafe=[c for c in shown["consumers"] if c["effect"] in NOT_SAFE],
        others=[c for c in shown["consumers"] if c["effect"] not in NOT_SAFE],
        reach=", ".join(f"{verb} {effects[e]:,}" for e, verb in _VERBS.items() if effects[e]),
        checks=checks,
        outcomes=", ".join(f"{number} {outcome}" for outcome, number in outcomes.items()),
        definitions={consumer.id: consumer.definition for consumer in consumers},
        graph=lineage_graph(proof),
        box=(WIDTH, HEIGHT),
        bases=BASES,
        signers=signers(proof),
        signing_command=signing_command(proof),
        lock_in_words=lock_in_words,
        finding_in_words=finding_in_words,
        affected_statements=affected_statements,
        count=count,
        diff=diff,
    )
    return _UNSEEN.sub(lambda match: f"[U+{ord(match[0]):04X}]", page.replace("\r\n", "\n"))
