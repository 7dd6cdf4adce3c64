"""What a catalog was asked for and could not give."""

from rehearsal_pipeline.catalog.client.interface import LAG_UNKNOWN, Catalog
from rehearsal_pipeline.model.message import Message


def list_unreadable(catalog: Catalog) -> list[Message]:
    """In a fixed order. Each is worded to follow "Cannot read"."""
    return [Message(code="stored_sentence", params={"text": w}) for w in sorted(catalog.unreadable)]


def has_read_everything_stored(catalog: Catalog) -> bool:
    """Whether nothing is unreadable, except perhaps how far the index is behind."""
    return all(what.startswith(LAG_UNKNOWN) for what in catalog.unreadable)
