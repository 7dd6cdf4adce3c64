"""Confirm that a session is the one that the settings expect, before it reads anything."""

import json

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.warehouse.session import Session
from rehearsal_pipeline.warehouse.settings import SnowflakeSettings

_WHO = (
    "SELECT CURRENT_ORGANIZATION_NAME(), CURRENT_ACCOUNT_NAME(), CURRENT_USER(), CURRENT_ROLE(), "
    "CURRENT_SECONDARY_ROLES()"
)


class WrongIdentity(EnvironmentFailure):
    """The login worked, but gave another account, user or role."""


def confirm_identity(session: Session, expected: SnowflakeSettings) -> None:
    [(organization, name, user, role, secondary)] = session.rows(_WHO)
    account = f"{organization}-{name}"
    faults = []
    if _as_in_url(account) != _as_in_url(expected.account):
        faults.append(f"the account is {account}, not {expected.account}")
    for what, actual, wanted in (("user", user, expected.user), ("role", role, expected.role)):
        if actual not in (wanted, wanted.upper()):  # an unquoted name is stored in upper case
            faults.append(f"the {what} is {actual}, not {wanted}")
    if not faults and not _are_off(secondary):
        # By default a session has all of its user's roles, and each lends it its privileges.
        session.rows("USE SECONDARY ROLES NONE")
        [(secondary,)] = session.rows("SELECT CURRENT_SECONDARY_ROLES()")
        if not _are_off(secondary):
            faults.append("its secondary roles could not be turned off")
    if faults:
        raise WrongIdentity(
            f"The session on Snowflake is not the one in [snowflake]: {'; '.join(faults)}. "
            "Nothing was read."
        )


def _as_in_url(account: str) -> str:
    """Snowflake takes a hyphen for each underscore of an account's name."""
    return account.upper().replace("_", "-")


def _are_off(secondary_roles: str | None) -> bool:
    """`ALL` is on even with no role listed, since it is evaluated anew for each statement."""
    try:
        said = json.loads(secondary_roles or "")
        return said["roles"] == "" and said["value"] in ("", "NONE")
    except (ValueError, KeyError, TypeError):
        return False
