"""Whether a place or a cast keeps the new values that it is given."""

from collections.abc import Iterable, Iterator

from rehearsal_pipeline.impact.reach.variables import Place
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.types.expressions.formulas import Names
from rehearsal_pipeline.impact.types.widening.capacity import Capacity, Loss
from rehearsal_pipeline.impact.types.widening.carried import Carried


class Fitting:
    def __init__(self, capacity: Capacity, names: Names) -> None:
        self.capacity, self.names = capacity, names
        self.edge_values, self.conversion = capacity.edge_values, capacity.conversion

    def into(self, place: Place, parts: Iterable[Carried]) -> Iterator[Assessment]:
        for carried in parts:
            if loss := self._loss(carried, place.type):
                yield self.too_narrow(place, loss)

    def too_narrow(self, place: Place, loss: Loss) -> Assessment:
        return Assessment(
            "unknown",
            f"copies the column into {place.name} ({place.type}), which {loss} values "
            f"that {self.conversion.type} holds",
        )

    def cast(self, type_name: str, parts: Iterable[Carried]) -> Iterator[Assessment]:
        # From numbers to text, say, a cast back is how a statement fits both types.
        if self.edge_values.old.category != self.edge_values.new.category:
            return
        for carried in parts:
            # One that cut or refused old values too is there for that purpose.
            is_meant = not self._is_number(carried) and self.capacity.not_loaded(
                carried.old, self.names.type(carried.type), type_name
            )
            if not is_meant and self._loss(carried, type_name):
                new = self.conversion.type
                reason = f"casts the column to {type_name}, which is too narrow for {new}"
                yield Assessment("unknown", reason)

    def _is_number(self, carried: Carried) -> bool:
        kind = self.edge_values.schema.types.get(carried.type)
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
            self.edge_values.new.category == "N" and capacity.is_too_narrow(type_name)
        )
        if may_lose and (
            not_loaded := capacity.not_loaded(carried.new, source, type_name).values()
        ):
            if "refuses" in not_loaded:
                return "refuses"
            # Rounding that the old values met too is what the statement is meant to do.
            if "cuts" not in capacity.not_loaded(carried.old, source, type_name).values():
                return "cuts"
        return None
