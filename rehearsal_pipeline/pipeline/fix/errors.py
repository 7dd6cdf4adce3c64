from rehearsal_pipeline.model.message import Message


class CannotFix(Exception):
    """Nothing is written then, for any migration."""

    def __init__(self, *why: Message) -> None:
        super().__init__(why[0].code)
        self.why = why
