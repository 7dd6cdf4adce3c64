"""Read a connection string as libpq does, or a URL as an ORM or another driver spells it."""

import os
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from urllib.parse import unquote, unquote_plus

import psycopg
from psycopg.conninfo import conninfo_to_dict

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.sql.names import quote

# No message here repeats the text: a mistyped password lands in any part of it.
_MALFORMED = (
    "The source is not a valid PostgreSQL connection string. "
    "Give it without quotes and, in a URL, name the host and percent-encode the password."
)
_PASSWORD = r"(password|pwd)\s*="
_DSN = re.compile(rf"^\s*(\w+\s*=|jdbc:)|://|:.*@|{_PASSWORD}", re.IGNORECASE)
# As in libpq, the user and password end at the first `@` that comes before any `/`.
_URL = re.compile(
    r"(?P<scheme>[a-zA-Z][\w+:.-]*)://(?P<address>([^@/]*@)?[^?]*)(\?(?P<query>.*))?", re.DOTALL
)
_SCHEMES = re.compile(
    r"postgres(ql)?(\+\w+)?|pgsql|psql|postgis|timescale(gis)?|ecto"
    r"|jdbc:(aws-wrapper:)?postgresql(_postgis)?"
)
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")  # weakest first

# The names below are in lower case, without `_` and `-`.
_OTHER_NAMES = {"username": "user", "database": "dbname", "socketdir": "host"}
_SEARCH_PATHS = ("currentschema", "searchpath", "schemasearchpath", "schemaorder")
_OF_PRISMA = frozenset({"schema", "sslaccept", "connectionlimit", "pooltimeout", "pgbouncer"})
_SERVER_TYPES = {
    "primary": "read-write",
    "master": "read-write",
    "secondary": "standby",
    "slave": "standby",
    "prefersecondary": "prefer-standby",
    "preferslave": "prefer-standby",
}
# An unknown parameter is dropped, unless it may say where to connect or how securely.
_MAY_MATTER = re.compile(
    r"ssl|tls|cert|encrypt|secur|gss|auth|sock|host|\Aport|addr|\Adb|instance|endpoint"
)
_OF_NO_ACCOUNT = re.compile(r".*timeout|hostrecheckseconds|uselibpqcompat|sslfactoryarg")


def is_dsn(source: str) -> bool:
    """True for a mistyped DSN too, or an error about a missing file would show its password."""
    return bool(_DSN.search(source)) and not os.path.exists(source)  # noqa: PTH110


@dataclass
class Connection:
    options: dict[str, str] = field(repr=False)  # libpq's
    # These are set in each transaction, since a pooler may refuse them at the start of a session.
    settings: dict[str, str] = field(default_factory=dict)


def read_dsn(dsn: str) -> Connection:
    url = _URL.fullmatch(dsn.strip())
    connection = _read_url(url) if url else Connection(_as_libpq_reads(dsn))
    if _has_misplaced_password(connection.options):
        raise InvalidInput(_MALFORMED)
    return connection


def _as_libpq_reads(dsn: str) -> dict[str, str]:
    try:
        return {name: str(value) for name, value in conninfo_to_dict(dsn).items()}
    except (psycopg.ProgrammingError, UnicodeError):
        raise InvalidInput(_MALFORMED) from None


def _has_misplaced_password(options: dict[str, str]) -> bool:
    """As after an `@` that is not percent-encoded, or a `;` in place of a space."""
    others = (value for name, value in options.items() if name not in ("password", "sslpassword"))
    return (
        "@" in options.get("host", "")[1:]  # a leading one names an abstract socket
        or "@" in options.get("dbname", "")
        or not re.fullmatch(r"[\d,]*", options.get("port", ""))
        or any(re.search(_PASSWORD, value, re.IGNORECASE) for value in others)
    )


def _read_url(url: re.Match[str]) -> Connection:
    scheme = url["scheme"].lower()
    if not _SCHEMES.fullmatch(scheme):
        raise InvalidInput(
            "The source is not a valid PostgreSQL connection string: its scheme is that of another "
            "database, or of a proxy such as Prisma Accelerate. Give the database's own URL, which "
            "starts with postgresql://."
        )
    is_libpq, is_jdbc = scheme in ("postgres", "postgresql"), scheme.startswith("jdbc:")
    options = _as_libpq_reads(f"postgresql://{url['address']}")
    pairs = _parameters(url["query"] or "", is_libpq)
    given = dict(pairs)
    is_prisma = bool(_OF_PRISMA & given.keys())
    settings = _take_settings(given)
    options |= _take_addresses(given, [value for name, value in pairs if name == "host"], is_libpq)
    options |= _take_tls(given, is_libpq=is_libpq, is_jdbc=is_jdbc, is_prisma=is_prisma)
    keywords = [option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()]
    known = {_plain(keyword): keyword for keyword in keywords} | _OTHER_NAMES
    for name, value in given.items():
        if name in known:
            options[known[name]] = value
        elif "@" in value:  # the end of a password that has a `?` in it
            raise InvalidInput(_MALFORMED)
        elif not _OF_NO_ACCOUNT.fullmatch(name) and (
            _MAY_MATTER.search(name) or get_close_matches(name, known, cutoff=0.85)
        ):
            place = [each for each, _ in pairs].index(name) + 1
            raise InvalidInput(
                f"Parameter {place} of the source's URL may say where to connect or how securely, "
                "and libpq has none like it. Use libpq's host, port, dbname, sslmode, sslrootcert, "
                "sslcert and sslkey."
            )
    if is_jdbc:  # which takes nothing from PGHOST or PGPORT, so they may name another server
        if not options.get("host"):
            raise InvalidInput(_MALFORMED)
        options.setdefault("port", "5432")
        if user := options.get("user"):
            options.setdefault("dbname", user)
    return Connection(options, settings)


def _plain(name: str) -> str:
    return re.sub(r"[_-]", "", name.lower())


def _parameters(query: str, is_libpq: bool) -> list[tuple[str, str]]:
    pairs = []
    for parameter in filter(None, query.split("&")):
        name, equals, value = parameter.partition("=")
        if not re.fullmatch(r"[\w.\[\]-]+", name := unquote(name)) or not (equals or name == "ssl"):
            raise InvalidInput(_MALFORMED)
        if name == "options":  # to libpq alone, a `+` is no space
            value = re.sub(r"(?<=-c)\+|\+(?=-)", " ", value)
        value = unquote(value) if is_libpq else unquote_plus(value)
        if "\0" in value:
            raise InvalidInput(_MALFORMED)
        pairs.append((_plain(name), value))
    return pairs


def _take_settings(given: dict[str, str]) -> dict[str, str]:
    settings = {}
    if schema := given.pop("schema", None):  # Prisma's is one name, in its exact case
        settings["search_path"] = quote(schema)
    for name in _SEARCH_PATHS:
        if path := given.pop(name, None):
            settings["search_path"] = path
    if zone := given.pop("timezone", None):
        settings["TimeZone"] = zone
    return settings


def _take_addresses(given: dict[str, str], hosts: list[str], is_libpq: bool) -> dict[str, str]:
    options = {}
    with_ports = [re.fullmatch(r"([\w.-]+)(?::(\d+))?", host) for host in hosts]
    # SQLAlchemy lists servers as host=a:1&host=b:2. For libpq, a later host replaces an earlier.
    if hosts and all(with_ports) and (":" in "".join(hosts) or (hosts[1:] and not is_libpq)):
        del given["host"]
        options["host"] = ",".join(found[1] for found in with_ports if found)
        options["port"] = ",".join(found[2] or "" for found in with_ports if found)
    if socket := re.fullmatch(r"(.+)/\.s\.PGSQL\.(\d+)", given.get("unixsock", "")):  # pg8000's
        del given["unixsock"]
        options["host"], options["port"] = socket.groups()
    if wanted := _SERVER_TYPES.get(given.pop("targetservertype", "").lower()):
        options["target_session_attrs"] = wanted
    if given.get("loadbalancehosts") in ("true", "false"):  # JDBC's, of no use to one reader
        del given["loadbalancehosts"]
    return options


def _take_tls(
    given: dict[str, str], *, is_libpq: bool, is_jdbc: bool, is_prisma: bool
) -> dict[str, str]:
    """libpq's options for the same protection or, where it has no such mode, for more."""
    options = {}
    modes = [given.pop("sslmode").lower()] if "sslmode" in given else []
    ssl = given.pop("ssl", "false").lower()
    if ssl not in ("false", "0") and not (is_jdbc and modes):
        is_on = ssl in ("true", "1", "")
        modes.append(("require" if is_libpq else "verify-full") if is_on else ssl)
    modes = ["require" if mode == "no-verify" else mode for mode in modes]  # node-postgres
    if not set(modes) <= set(_SSL_MODES):
        raise InvalidInput(f"The source's sslmode must be one of {', '.join(_SSL_MODES)}.")
    mode = max(modes, key=_SSL_MODES.index, default=None)

    factory = given.get("sslfactory", "").removeprefix("org.postgresql.ssl.")
    if factory in ("NonValidatingFactory", "DefaultJavaSSLFactory", "LibPQFactory"):
        del given["sslfactory"]
    if factory == "NonValidatingFactory" and mode in _SSL_MODES[4:]:
        mode = "require"
    trusts_system = factory == "DefaultJavaSSLFactory" and mode in _SSL_MODES[3:]
    if given.get("gssencmode") == "allow":  # JDBC's default, which libpq lacks
        del given["gssencmode"]

    if is_prisma and "sslcert" in given and not given.keys() & {"sslkey", "sslrootcert"}:
        given["sslrootcert"] = given.pop("sslcert")  # there it is the server's authority
    if given.pop("sslaccept", "accept_invalid_certs") != "accept_invalid_certs":
        trusts_system = mode != "disable"
    if trusts_system:
        mode = "verify-full"
        given.setdefault("sslrootcert", "system")
    if mode:
        options["sslmode"] = mode
    return options
