"""What a swap gives up, against the plain change of type."""

from collections.abc import Iterator, Sequence

from rehearsal_pipeline.model.message import Message, first_few, message
from rehearsal_pipeline.rewrites.swap.shadow import Shadow
from rehearsal_pipeline.rewrites.swap.twins import Twins


def notes_on(shadows: Sequence[Shadow], twins: Twins) -> Iterator[Message]:
    yield message("swap_moves_columns", columns=_named(shadows))
    yield message("swap_shows_shadows")
    yield message("swap_ends_prepared_statements")
    yield message("swap_takes_disk")
    if narrowing := [shadow for shadow in shadows if not shadow.only_widens]:
        yield message("swap_refuses_earlier", columns=_named(narrowing))
    if zoned := [shadow for shadow in shadows if shadow.pinned]:
        yield message("swap_keeps_time_zone", columns=_named(zoned))
    if deferrable := [index.name for index in twins.indexes if index.timing]:
        yield message("swap_cannot_defer", keys=first_few(deferrable))
    if unique := [index.name for index in twins.indexes if index.is_unique and not index.timing]:
        yield message("swap_upserts_may_collide", keys=first_few(unique))


def _named(shadows: Sequence[Shadow]) -> Message:
    return first_few(f"{shadow.table.name}.{shadow.column}" for shadow in shadows)
