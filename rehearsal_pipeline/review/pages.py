"""The pages, on the report's own templates. Their links are relative, to suit any proxy."""

from dataclasses import replace
from importlib.resources import files
from typing import Any

from jinja2 import Template
from markupsafe import Markup

from rehearsal_pipeline.model.proof import RelatedChange
from rehearsal_pipeline.report.html import environment, finished
from rehearsal_pipeline.report.page import render_report
from rehearsal_pipeline.report.wording import brief, marking_code
from rehearsal_pipeline.review.downloads import file_names
from rehearsal_pipeline.review.listing import Filter, Listing
from rehearsal_pipeline.review.withholding import unmasked_in
from rehearsal_pipeline.workspace.stored_change import StoredChange

SCRIPT = files(__package__).joinpath("templates", "live.js").read_text("utf-8")
MAX_RELATED = 10


def list_page(found: Listing, wanted: Filter, version: str) -> str:
    return _render("list", root="./", version=version, found=found, wanted=wanted, brief=brief)


def change_page(
    stored: StoredChange,
    related: tuple[RelatedChange, ...],
    version: str,
    *,
    is_running: bool,
    refusal: str | None = None,
) -> str:
    proof = replace(stored.proof(), related=lambda: related)
    unmasked = unmasked_in(stored.store, stored.round)
    return render_report(
        _template("withheld" if unmasked.has_password else "change"),
        proof,
        withheld=unmasked.with_values,
        layout="served.html.j2",
        script=Markup(SCRIPT),
        root="../",
        version=version,
        is_running=is_running,
        refusal=refusal,
        file_names=file_names(proof),
        max_related=MAX_RELATED,
    )


def error_page(title: str, text: str, root: str) -> str:
    return _render("error", root=root, version="", title=title, text=text)


def _render(name: str, **values: Any) -> str:
    with marking_code():
        return finished(_template(name).render(script=Markup(SCRIPT), **values))


def _template(name: str) -> Template:
    return environment(__package__).get_template(f"{name}.html.j2")
