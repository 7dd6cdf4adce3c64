"""Failures that reach the user as one message and an exit status."""


class RehearsalError(Exception):
    exit_status = 3


class Refused(RehearsalError):
    """A gate held: the step is not allowed in this state."""

    exit_status = 1


class Tampered(Refused):
    """Stored bytes no longer match their digest."""


class StageMissing(Refused):
    """A stage that comes first has not run."""


class ChangeRejected(Refused):
    def __init__(self, change: str) -> None:
        super().__init__(f"{change} was rejected. Submit it again to start over.")


class NotSigned(Refused):
    """The packet lacks a signature that it needs."""


class WrongSignature(Refused):
    """The signature is not over this packet."""


class NotAnOwner(Refused):
    """The signature is sound, but its key may not sign this packet."""


class Drifted(Refused):
    """The evidence is no longer what the packet rests on."""


class NotVerified(Refused):
    """The step needs a verified change."""


class InvalidInput(RehearsalError):
    exit_status = 2


class InvalidRequest(InvalidInput):
    """The request does not fit the database."""


class UnknownChange(InvalidInput):
    """The store has no change of that name."""


class IncompleteDump(InvalidInput):
    """Whatever wrote the source stopped early."""


class EnvironmentFailure(RehearsalError):
    """Something outside the change failed. It is never a finding."""


class LaterFormat(EnvironmentFailure):
    """A later Rehearsal wrote the store or the bundle."""
