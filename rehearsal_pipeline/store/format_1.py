"""Read what format 1 stored, as today's models. Nothing is ever written in it.

A record keeps its stored bytes, so its digest and the signatures over it stay as they were. Its
sentences are shown as they were written.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import ValidationError

from rehearsal_pipeline.model.base import Frozen, Record
from rehearsal_pipeline.model.message import HOLDS_SENTENCES
from rehearsal_pipeline.model.records.impact import ImpactNotes
from rehearsal_pipeline.model.records.plan import PlanNotes
from rehearsal_pipeline.model.records.request import Request

R = TypeVar("R", bound=Record)
F = TypeVar("F", bound=Frozen)
Content = dict[str, Any]

# A finding held its patch. These are its fields, with their names in a Patch.
_PATCH_FIELDS = {
    "patched_sql": "patched_sql",
    "view_sql": "view_sql",
    "patch_note": "note",
    "edits": "edits",
    "mended_by": "mended_by",
}


class _InvalidRequest(Request):
    """One whose options fit no operation. They were checked only once it had been stored."""

    to: str = ""


def read_record(kind: type[R], content: Content, parent: Callable[[str], Content]) -> R:
    """`parent` gives the stored content of the parent from that stage."""
    if kind is Request:
        request = _request(content)
        assert isinstance(request, kind)
        return request
    if kind.stage == "evidence":
        content = _evidence(content)
    elif kind.stage == "impact":
        content = _impact(content)
    elif kind.stage == "packet":
        content = _packet(content, parent("impact"))
    elif kind.stage == "receipt":
        content = _without(content, "diff")  # reports draw it from the differences
    return _read(kind, content)


def read_impact_notes(content: Content) -> ImpactNotes:
    support = content.get("support", {})
    return _read(
        ImpactNotes,
        _without(content, "figures")
        | {
            "locks": _locks(content, "plain"),
            "support": {name: _without(found, "patch_ran") for name, found in support.items()},
        },
    )


def read_plan_notes(impact_notes: Content) -> PlanNotes:
    """The notes of a packet, which were kept among those of its impact."""
    support = impact_notes.get("support", {})
    return _read(
        PlanNotes,
        {
            "locks": _locks(impact_notes, "migration"),
            "figures": impact_notes.get("figures", []),
            "patches_run": [name for name, found in support.items() if found.get("patch_ran")],
        },
    )


def _request(content: Content) -> Request:
    shared = _without(content, "format", "options", "to")
    if completes := content.get("completes"):
        shared["completes"] = completes | {"request": _request(completes["request"])}
    own = content.get("options", {}) | _only(content, "to")
    if isinstance(own.get("strategy"), str):
        own["strategy"] = own["strategy"].lower()
    try:
        return _read(Request.model_for(content), shared | own)
    except ValidationError:
        return _read(_InvalidRequest, shared | _only(content, "to"))


def _evidence(content: Content) -> Content:
    of_table = ("table", "owners", "dataset", "elsewhere")
    of_column = ("column", "new_name", "view_name", "values")
    table = content["table"]
    return _without(content, *of_table, *of_column, "happened") | {
        "engine": content.get("engine", 1),
        "already_applied": content.get("happened", False),
        "tables": [
            _only(content, "table", "owners", "dataset") | {"external": content.get("elsewhere")}
        ],
        "objects": [
            _only(content, "new_name", "view_name", "values")
            | {
                "kind": "column",
                "table": f"{table['schema_name']}.{table['name']}",
                "name": content["column"],
            }
        ],
    }


def _impact(content: Content) -> Content:
    return _without(content, "plain", "plan", "direct_change") | {
        "script": content["plain"],
        "findings": [_without(found, *_PATCH_FIELDS) for found in content.get("findings", [])],
    }


def _packet(content: Content, impact: Content) -> Content:
    """The plan and the patches were kept in the impact, which the packet names by its digest."""
    patches = [
        {"id": finding["id"]} | {_PATCH_FIELDS[name]: value for name, value in patch.items()}
        for finding in impact.get("findings", [])
        if (patch := _only(finding, *_PATCH_FIELDS))
    ]
    return _without(content, "plain_statement", "limits", "steps") | {
        "plan": impact["plan"] | {"patches": patches}
    }


def _locks(notes: Content, script: str) -> list[Content]:
    return [found for found in notes.get("locks", []) if found["script"] == script]


def _read(kind: type[F], content: Content) -> F:
    return kind.model_validate(_without(content, "format"), context={HOLDS_SENTENCES: True})


def _only(content: Content, *names: str) -> Content:
    return {name: value for name, value in content.items() if name in names}


def _without(content: Content, *names: str) -> Content:
    return {name: value for name, value in content.items() if name not in names}
