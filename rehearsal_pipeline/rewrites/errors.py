"""Why a migration, or one statement of it, cannot be rewritten."""

from rehearsal_pipeline.model.message import Message


class NoSafeForm(Exception):
    def __init__(self, why: Message) -> None:
        super().__init__(why.code)
        self.why = why
