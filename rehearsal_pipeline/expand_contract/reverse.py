"""The conversion that undoes a change of type."""

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.impact.delta.conversion import Conversion
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import literal


class ReverseDoesNotUndo(InvalidRequest):
    """A value that is converted back and forth does not come out the same."""


def require_round_trip(
    session: Session, conversion: Conversion, reverse: Conversion, values: list[str | None]
) -> None:
    """Each of these converted values has to survive `reverse` and then the conversion again."""
    with session.scratch():
        # Far from UTC, so that a reverse which depends on the session's time zone shows.
        session.execute("SET LOCAL TimeZone = 'Pacific/Kiritimati'")
        for value in values:
            stored = f"CAST({literal(value)} AS {conversion.type})"
            again = conversion.of(reverse.of(stored))
            if session.attempt(f"SELECT WHERE {scripts.differ(again, stored)}").rows:
                raise ReverseDoesNotUndo(
                    f"{reverse.of()} does not undo the conversion. Say in `reverse` how a "
                    f"converted value of {conversion.column.name} becomes the old one."
                )
