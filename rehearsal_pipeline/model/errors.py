"""Failures that reach the user as one message and an exit status."""


class RehearsalError(Exception):
    exit_status = 3


class Refused(RehearsalError):
    """A gate held: the step is not allowed in this state."""

    exit_status = 1


class Tampered(Refused):
    """Stored bytes no longer match their digest."""


class InvalidInput(RehearsalError):
    exit_status = 2


class InvalidRequest(InvalidInput):
    """The request does not fit the database."""


class IncompleteDump(InvalidInput):
    """Whatever wrote the source stopped early."""


class EnvironmentFailure(RehearsalError):
    """Something outside the change failed. It is never a finding."""
