"""Whether a place or a cast keeps the new values that it is given."""

from collections.abc import Iterable, Iterator

from rehearsal_pipeline.impact.capacity import Capacity, Loss
from rehearsal_pipeline.impact.carried import Carried
from rehearsal_pipeline.impact.formulas import Names
from rehearsal_pipeline.impact.outlook import Outlook
from rehearsal_pipeline.impact.places import Place


class Fitting:
    def __init__(self, capacity: Capacity, names: Names) -> None:
        self.capacity, self.names = capacity, names
        self.specimens, self.conversion = capacity.specimens, capacity.conversion

    def into(self, place: Place, parts: Iterable[Carried]) -> Iterator[Outlook]:
        for carried in parts:
            if loss := self._loss(carried, place.type):
                yield self.too_narrow(place, loss)

    def too_narrow(self, place: Place, loss: Loss) -> Outlook:
        return Outlook(
            "unknown",
            f"copies the column into {place.name} ({place.type}), which {loss} values "
            f"that {self.conversion.type} holds",
        )

    def cast(self, type_name: str, parts: Iterable[Carried]) -> Iterator[Outlook]:
        # From numbers to text, say, a cast back is how a statement fits both types.
        if self.specimens.old.category != self.specimens.new.category:
            return
        for carried in parts:
            # One that cut or refused old values too is there for that purpose.
            is_meant = not self._is_number(carried) and self.capacity.losses(
                carried.old, self.names.type(carried.type), type_name
            )
            if not is_meant and self._loss(carried, type_name):
                new = self.conversion.type
                reason = f"casts the column to {type_name}, which is too narrow for {new}"
                yield Outlook("unknown", reason)

    def _is_number(self, carried: Carried) -> bool:
        kind = self.specimens.schema.types.get(carried.type)
        return kind is not None and kind.category == "N"

    def _loss(self, carried: Carried, type_name: str | None) -> Loss | None:
        capacity = self.capacity
        if not (carried and type_name and capacity.base_type(type_name)):
            return None
        source = self.names.type(carried.type)
        if not carried.new[0].startswith(("{", "[")):  # it is given to one element
            type_name = type_name.removesuffix("[]")
        # A length does not grow with the column's range, and a sum can outgrow any type.
        may_lose = not self._is_number(carried) or (
            self.specimens.new.category == "N" and capacity.is_too_narrow(type_name)
        )
        if may_lose and (losses := capacity.losses(carried.new, source, type_name).values()):
            if "refuses" in losses:
                return "refuses"
            # Rounding that the old values met too is what the statement is meant to do.
            if "cuts" not in capacity.losses(carried.old, source, type_name).values():
                return "cuts"
        return None
