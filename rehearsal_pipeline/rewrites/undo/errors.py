"""Why a migration has no derived way back."""

from rehearsal_pipeline.model.message import Message


class NoUndo(Exception):
    def __init__(self, why: Message) -> None:
        super().__init__(why.code)
        self.why = why
