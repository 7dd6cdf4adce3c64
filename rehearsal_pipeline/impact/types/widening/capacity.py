"""Which values a type holds, found by storing them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from rehearsal_pipeline.impact.types.expressions.edge_values import EdgeValues, is_same_value
from rehearsal_pipeline.sql.names import literal
from rehearsal_pipeline.sql.sqlstates import DATA_EXCEPTION_CLASS, DATATYPE_MISMATCH

Loss = Literal["refuses", "cuts"]
_HOLDER = "pg_temp.rehearsal_capacity"


class Capacity:
    def __init__(self, edge_values: EdgeValues) -> None:
        self.edge_values, self.session = edge_values, edge_values.session
        self.conversion = edge_values.conversion
        self._losses: dict[tuple[str, str, str], Loss | None] = {}
        self._base_types: dict[str, int | None] = {}

    @cached_property
    def _spanning(self) -> list[str]:
        conversion = self.conversion
        types = {conversion.type, conversion.column.type}
        # The two JSON types hold the same values, and differ in how they spell them.
        return [] if len(types) == 1 or types == {"json", "jsonb"} else self.edge_values.spanning()

    @cached_property
    def new_values(self) -> list[str]:
        """Those that only the new type holds."""
        return list(self.losses(self._spanning, self.conversion.type, self.conversion.column.type))

    @cached_property
    def old_values(self) -> list[str]:
        return [text for text in self._spanning if text not in self.new_values]

    def is_too_narrow(self, type_name: str) -> bool:
        return bool(self.losses(self.new_values, self.conversion.type, type_name))

    def base_type(self, type_name: str) -> int | None:
        """None if no such type can be found."""
        if type_name not in self._base_types:
            with self.session.scratch():
                reply = self.session.describe(f"SELECT CAST(NULL AS {type_name})")
            self._base_types[type_name] = None if reply.failure else reply.types[0]
        return self._base_types[type_name]

    def losses(self, texts: Iterable[str], source: str, destination: str) -> dict[str, Loss]:
        """The values of type `source` that a place of type `destination` does not keep."""
        keys = {text: (text, source, destination) for text in texts}
        if unseen := [text for text, key in keys.items() if key not in self._losses]:
            with self.session.scratch():
                self.session.attempt(f"CREATE TABLE {_HOLDER} (value {destination})")
                for text in unseen:
                    self._losses[keys[text]] = self._store(text, source, destination)
        return {text: loss for text, key in keys.items() if (loss := self._losses[key])}

    def _store(self, text: str, source: str, destination: str) -> Loss | None:
        storing = f"INSERT INTO {_HOLDER} VALUES ({{}}) RETURNING value::text"
        value = f"CAST({literal(text)} AS {source})"
        reply = self.session.attempt(storing.format(value))
        if reply.failure and reply.failure.sqlstate == DATATYPE_MISMATCH:  # no assignment cast
            reply = self.session.attempt(storing.format(literal(text)))  # as PL/pgSQL does
        if reply.failure:
            return "refuses"
        stored = f"CAST({literal(reply.rows[0][0])} AS {destination})"
        back = self.session.attempt(f"SELECT {value}, CAST({stored} AS {source})")
        if back.failure:  # rounded out of the source's range, unless there is no cast back
            return "cuts" if back.failure.sqlstate.startswith(DATA_EXCEPTION_CLASS) else None
        was, now = back.rows[0]
        kind = self.edge_values.schema.types.get(back.types[0])
        return None if was == now or (kind and is_same_value(was, now, kind)) else "cuts"
