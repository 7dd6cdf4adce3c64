"""What a catalog was asked for and could not give. Each message is worded to follow "Cannot read".

A recording keeps them, one on each line. Those that Rehearsal 0.1 made have sentences instead.
"""

import json

from rehearsal_pipeline.catalog.client.interface import Catalog
from rehearsal_pipeline.model.message import STORED_SENTENCE, Message, message


def dangling(urn: str) -> Message:
    """Something refers to the entity, and it does not exist."""
    return message("unreadable_catalog_entity", urn=urn, why="dangling")


def malformed(urn: str, aspect: str) -> Message:
    return message("unreadable_catalog_aspect", urn=urn, aspect=aspect)


def list_unreadable(catalog: Catalog) -> list[Message]:
    """In an order that depends on nothing else."""
    return sorted(catalog.unreadable, key=Message.canonical)


def has_read_everything_stored(catalog: Catalog) -> bool:
    """Whether nothing is unreadable, except perhaps how far the index is behind."""
    return all(
        what.code == "unreadable_catalog_lag"
        or _is_sentence_starting(what, "how far the index is behind")
        for what in catalog.unreadable
    )


def is_aspect_unreadable(catalog: Catalog, urn: str, aspect: str) -> bool:
    return any(
        what == malformed(urn, aspect)
        or (what.code == "unreadable_catalog_entity" and what.params.get("urn") == urn)
        or _is_sentence_starting(what, f"{urn} (", f"{aspect} of {urn}")
        for what in catalog.unreadable
    )


def to_line(what: Message) -> str:
    return json.dumps(what.content(), sort_keys=True)


def from_line(line: str) -> Message:
    try:
        return Message.model_validate(json.loads(line))
    except ValueError:
        return Message(code=STORED_SENTENCE, params={"text": line})


def _is_sentence_starting(what: Message, *starts: str) -> bool:
    """Old recordings are never reworded, so their sentences can be relied on."""
    return what.code == STORED_SENTENCE and str(what.params.get("text")).startswith(starts)
