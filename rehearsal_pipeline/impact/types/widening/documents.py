"""The rows that PostgreSQL's functions fill from a JSON document, field by field."""

import json
import re
from collections.abc import Iterable

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.reach.variables import Place, column_place
from rehearsal_pipeline.impact.resolve.trees import type_of
from rehearsal_pipeline.impact.types.expressions.formulas import Names
from rehearsal_pipeline.impact.types.widening.samples import Samples
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sql.tree import Node, walk

_TEXT = 25
_FROM_JSON = re.compile("jsonb?_(populate|to)_record(set)?")


def fields_filled_by(call: Node, query: Node, target: Target, names: Names) -> dict[str, Place]:
    """The fields that `json_populate_record` or its like fills, by name. Other calls fill none."""
    schema, places = target.schema, dict[str, Place]()
    if not _FROM_JSON.fullmatch(schema.function_names.get(call.number("funcid"), "")):
        return places
    kind = schema.types.get(type_of(call))
    if table := schema.relations.get(kind.relation if kind else 0):
        for a in table.attributes:
            follows = (table.oid, a.number) in target.columns
            places[a.name] = Place(
                column_place(table.qualified, a.name), None if follows else a.type
            )
        return places
    for listed in (node for node in walk(query) if node.get("funcexpr") is call):
        types, typmods = listed.items("funccoltypes")[1:], listed.items("funccoltypmods")[1:]
        for name, oid, typmod in zip(listed.names("funccolnames"), types, typmods, strict=True):
            places[name] = Place(
                message("place_field", name=name), names.type(int(oid), int(typmod))
            )
    return places


def member(documents: Samples, name: str) -> Samples:
    old = _scalars(documents.old, name)
    new = tuple(text for text in _scalars(documents.new, name) if text not in old)
    return Samples(old, new, _TEXT)


def _scalars(documents: Iterable[str], name: str) -> tuple[str, ...]:
    """Those of that name in JSON objects, or in arrays of them."""
    members = []
    for text in documents:
        document = json.loads(text, parse_int=str, parse_float=str)
        rows = document if isinstance(document, list) else [document]
        members += [row.get(name) for row in rows if isinstance(row, dict)]
    return tuple(dict.fromkeys(value for value in members if isinstance(value, str)))
