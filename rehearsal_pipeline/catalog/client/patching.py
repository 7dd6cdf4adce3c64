"""Apply DataHub's PATCH proposals to the list aspects that evidence reads."""

from typing import Any

from datahub.emitter.serialization_helper import post_json_transform

from rehearsal_pipeline.catalog.client.interface import Aspect

# For each list, the field that identifies an element.
_KEYS = {"tags": "tag", "terms": "urn", "owners": "owner", "upstreams": "dataset"}
_EMPTY: dict[str, dict[str, Any]] = {
    "globalTags": {"tags": []},
    "glossaryTerms": {"terms": [], "auditStamp": {"time": 0, "actor": "urn:li:corpuser:unknown"}},
    "ownership": {"owners": []},
    "upstreamLineage": {"upstreams": []},
}


def patched(current: Aspect | None, patch: Any, kind: type[Aspect]) -> Aspect:
    """Raises for any other patch, which makes the aspect missing evidence."""
    value = current.to_obj() if current is not None else dict(_EMPTY[kind.ASPECT_NAME])
    for operation in patch["patch"] if isinstance(patch, dict) else patch:
        _, field, *parts = operation["path"].split("/")
        named = {part.replace("~1", "/").replace("~0", "~") for part in parts}
        value[field] = [item for item in value[field] if item[_KEYS[field]] not in named]
        if operation["op"] == "add":
            value[field].append(post_json_transform(operation["value"]))
        elif operation["op"] != "remove" or field not in _KEYS:
            raise ValueError(operation["op"])
    return kind.from_obj(value)
