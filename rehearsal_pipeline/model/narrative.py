"""A summary in prose. It is in no record, and nothing but a display reads it."""

from rehearsal_pipeline.model.base import Frozen


class Narrative(Frozen):
    model: str
    text: str

    @property
    def caution(self) -> str:
        return f"Written by the language model {self.model}. It may be wrong, and decides nothing."
