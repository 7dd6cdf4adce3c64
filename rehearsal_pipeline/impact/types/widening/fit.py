"""Whether a place or a cast keeps the new values that it is given."""

from collections.abc import Iterable, Iterator

from rehearsal_pipeline.impact.reach.variables import Place
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.types.expressions.formulas import Names
from rehearsal_pipeline.impact.types.widening.capacity import Capacity, Loss
from rehearsal_pipeline.impact.types.widening.samples import Samples
from rehearsal_pipeline.model.message import message


class FitJudge:
    def __init__(self, capacity: Capacity, names: Names) -> None:
        self.capacity, self.names = capacity, names
        self.edge_values, self.conversion = capacity.edge_values, capacity.conversion

    def into(self, place: Place, parts: Iterable[Samples]) -> Iterator[Assessment]:
        for samples in parts:
            if loss := self._loss(samples, place.type):
                yield self.too_narrow(place, loss)

    def too_narrow(self, place: Place, loss: Loss) -> Assessment:
        reason = message(
            "copies_into_narrow_place",
            column=self.conversion.column.name,
            type=self.conversion.type,
            place=place.name,
            place_type=place.type,
            loss=loss,
        )
        return Assessment("unknown", reason)

    def cast(self, type_name: str, parts: Iterable[Samples]) -> Iterator[Assessment]:
        # From numbers to text, say, a cast back is how a statement fits both types.
        if self.edge_values.old.category != self.edge_values.new.category:
            return
        for samples in parts:
            # One that cut or refused old values too is there for that purpose.
            is_meant = not self._is_number(samples) and self.capacity.losses(
                samples.old, self.names.type(samples.type), type_name
            )
            if not is_meant and self._loss(samples, type_name):
                column, new_type = self.conversion.column.name, self.conversion.type
                reason = message(
                    "casts_to_narrow_type", column=column, cast=type_name, type=new_type
                )
                yield Assessment("unknown", reason)

    def _is_number(self, samples: Samples) -> bool:
        kind = self.edge_values.schema.types.get(samples.type)
        return kind is not None and kind.category == "N"

    def _loss(self, samples: Samples, type_name: str | None) -> Loss | None:
        capacity = self.capacity
        if not (samples and type_name and capacity.base_type(type_name)):
            return None
        source = self.names.type(samples.type)
        if not samples.new[0].startswith(("{", "[")):  # it is given to one element
            type_name = type_name.removesuffix("[]")
        # A length does not grow with the column's range, and a sum can outgrow any type.
        may_lose = not self._is_number(samples) or (
            self.edge_values.new.category == "N" and capacity.is_too_narrow(type_name)
        )
        if not may_lose:
            return None
        losses = capacity.losses(samples.new, source, type_name).values()
        if "refuses" in losses:
            return "refuses"
        # Rounding that the old values met too is what the statement is meant to do.
        if losses and "cuts" not in capacity.losses(samples.old, source, type_name).values():
            return "cuts"
        return None
