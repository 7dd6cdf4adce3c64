"""`report.html`: one page, with nothing to fetch, from which an owner can decide."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from rehearsal_pipeline.model.impact import NOT_SAFE
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.report.diffs import diff
from rehearsal_pipeline.report.graph import HEIGHT, WIDTH, lineage_graph
from rehearsal_pipeline.report.guidance import BASES, signers, signing_command
from rehearsal_pipeline.report.summary import lock_in_words, summary

REPORT = "report.html"


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("rehearsal_pipeline.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["changed_lines"] = _changed_lines
    return environment.get_template("report.html.j2")


def _changed_lines(after: str, before: str) -> list[str]:
    before, after = (text.strip().rstrip(";") + "\n" for text in (before, after))
    return diff("", before, after).split("\n")[3:-1]


def render_page(proof: Proof) -> str:
    shown = summary(proof)
    consumers = proof.evidence.consumers if proof.evidence else ()
    return _template().render(
        s=shown,
        proof=proof,
        unsafe=[c for c in shown["consumers"] if c["effect"] in NOT_SAFE],
        others=[c for c in shown["consumers"] if c["effect"] not in NOT_SAFE],
        definitions={consumer.id: consumer.definition for consumer in consumers},
        graph=lineage_graph(proof),
        box=(WIDTH, HEIGHT),
        bases=BASES,
        signers=signers(proof),
        signing_command=signing_command(proof),
        lock_in_words=lock_in_words,
    )
