"""A session on Snowflake: bounded in time, and silent about whatever the server says."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.warehouse.settings import SnowflakeSettings

if TYPE_CHECKING:
    from snowflake.connector import SnowflakeConnection

# The client waits a little longer than the server, so that the server cancels the statement.
GRACE_SECONDS = 5
LOGOUT_SECONDS = 5

_LOGGERS = ("snowflake.connector", "snowflake.connector._core")
_SECRETS = {
    "password": "SNOWFLAKE_PASSWORD",
    "token": "SNOWFLAKE_TOKEN",
    "private_key_file": "SNOWFLAKE_PRIVATE_KEY_FILE",
    "private_key_password": "SNOWFLAKE_PRIVATE_KEY_PASSPHRASE",
}
# Snowflake's errors for what does not exist, or is not granted.
_HIDDEN = (2003, 2043, 3001)
_NO_WAREHOUSE = 606


class Hidden(EnvironmentFailure):
    """The object does not exist, or the role may not read it. Snowflake does not say which."""


class Session:
    def __init__(self, connection: "SnowflakeConnection", seconds: int) -> None:
        self._connection = connection
        self._seconds = seconds

    def rows(self, sql: str, *parameters: str) -> list[Any]:
        try:
            with self._connection.cursor() as cursor:
                return list(cursor.execute(sql, parameters or None).fetchall())
        except Exception as error:  # its text may quote a value
            number = getattr(error, "errno", None)
            advice = f"A statement has {self._seconds} s, by snowflake.statement_timeout."
            if number == _NO_WAREHOUSE:
                advice = "Set snowflake.warehouse to one that the role may use."
            kind = Hidden if number in _HIDDEN else EnvironmentFailure
            raise kind(
                f"A statement on Snowflake failed ({_codes(error)}). {advice} "
                "Snowflake's query history has its message, under the tag rehearsal."
            ) from None


@contextmanager
def open_session(settings: SnowflakeSettings) -> Iterator[Session]:
    connection = _connect(settings)
    try:
        connection.telemetry_enabled = False
        yield Session(connection, settings.statement_timeout)
    finally:
        with suppress(Exception):  # the session then ends by itself
            connection.close(retry=False)


def _connect(settings: SnowflakeSettings) -> "SnowflakeConnection":
    # Otherwise each login calls the metadata addresses of AWS, Azure and Google. The connector's
    # core has no other switch for that: it ignores `platform_detection_timeout_seconds`.
    os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
    for name in _LOGGERS:  # they repeat the server's messages
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    try:
        from snowflake.connector import connect
    except ImportError:
        raise EnvironmentFailure(
            "The settings have [snowflake], but Snowflake's connector is not installed. "
            "Install Rehearsal with its `snowflake` extra, as in: pip install '.[snowflake]'"
        ) from None
    options = login_options(settings) | _session_options(settings)
    try:
        return connect(**options)
    except Exception as error:  # its text may quote a line of the connections file
        through = f"the connection {settings.connection}, " if settings.connection else ""
        raise EnvironmentFailure(
            f"Cannot log in to Snowflake as {settings.user} on {settings.account} "
            f"({_codes(error)}). Check {through}the credentials, the role and the network. "
            f"A login has {settings.login_timeout} s, by snowflake.login_timeout."
        ) from None


def login_options(settings: SnowflakeSettings) -> dict[str, Any]:
    """Where to log in, and with what."""
    options = {key: os.environ[name] for key, name in _SECRETS.items() if os.environ.get(name)}
    if "private_key_file" in options:
        options["authenticator"] = "SNOWFLAKE_JWT"
    elif "token" in options:
        options["authenticator"] = "PROGRAMMATIC_ACCESS_TOKEN"
    if settings.connection:  # its secret is for its own account and user, so those stay
        return options | {"connection_name": settings.connection}
    if not options.keys() & {"password", "authenticator"}:
        raise EnvironmentFailure(
            "There is nothing to log in to Snowflake with. Set snowflake.connection, or one of "
            "SNOWFLAKE_PRIVATE_KEY_FILE, SNOWFLAKE_TOKEN and SNOWFLAKE_PASSWORD."
        )
    return options | {"account": settings.account, "user": settings.user}


def _session_options(settings: SnowflakeSettings) -> dict[str, Any]:
    options = {
        "role": settings.role,
        "paramstyle": "qmark",  # the server binds the values, and a % in a name means nothing
        "login_timeout": settings.login_timeout,
        "authentication_timeout": settings.login_timeout,
        "query_timeout": settings.statement_timeout + GRACE_SECONDS,
        "request_timeout": settings.statement_timeout + GRACE_SECONDS,
        "logout_total_timeout_seconds": LOGOUT_SECONDS,
        "enable_server_session_keep_alive_auto_detection": False,
        "client_out_of_band_telemetry_enabled": False,
        "session_parameters": {
            "CLIENT_TELEMETRY_ENABLED": False,
            "QUERY_TAG": "rehearsal",
            "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
            "STATEMENT_TIMEOUT_IN_SECONDS": settings.statement_timeout,
            "STATEMENT_QUEUED_TIMEOUT_IN_SECONDS": settings.statement_timeout,
        },
    }
    return options | ({"warehouse": settings.warehouse} if settings.warehouse else {})


def _codes(error: Exception) -> str:
    """All of an error that is safe to show."""
    codes = [type(error).__name__]
    number, state = getattr(error, "errno", None), getattr(error, "sqlstate", None)
    if isinstance(number, int) and number > 0:
        codes.append(f"error {number:06}")
    if isinstance(state, str) and len(state) == 5:
        codes.append(f"SQLSTATE {state}")
    return ", ".join(codes)
