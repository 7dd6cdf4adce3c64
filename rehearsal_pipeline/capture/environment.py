"""The command's environment, in which whatever names a PostgreSQL database names the sandbox."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

_OF_LIBPQ = re.compile(r"PG[A-Z]+|PGCONNECT_TIMEOUT")
_URL = re.compile(r"""\s*["']?((?:jdbc:)?(?:postg\w+|pgsql|psql|ecto)(?:[+:]\w+)?)://""", re.I)
_KEYWORDS = re.compile(r"\s*(?:\w+\s*=\s*\S+\s+)*(?:dbname|hostaddr|sslmode)\s*=[^;]*")
_FAMILIES = ("DB", "DATABASE", "POSTGRES", "POSTGRESQL", "PG", "RDS")


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    database: str
    user: str
    password: str

    def url(self, scheme: str = "postgresql") -> str:
        """Without options, since each of them is an error to some driver."""
        place = f"{self.host}:{self.port}/{self.database}"
        if scheme.lower().startswith("jdbc:"):
            return f"jdbc:postgresql://{place}?user={self.user}&password={self.password}"
        return f"{scheme}://{self.user}:{self.password}@{place}"

    @property
    def keywords(self) -> str:
        place = f"host={self.host} port={self.port} dbname={self.database}"
        return f"{place} user={self.user} password={self.password}"

    @property
    def parts(self) -> dict[str, str]:
        """By the endings that variables have."""
        return {
            **dict.fromkeys(("HOST", "HOSTNAME", "SERVER"), self.host),
            **dict.fromkeys(("NAME", "DB", "DB_NAME", "DATABASE"), self.database),
            **dict.fromkeys(("USER", "USERNAME"), self.user),
            **dict.fromkeys(("PASSWORD", "PASS"), self.password),
            "PORT": str(self.port),
        }


def redirected(inherited: Mapping[str, str], address: Address) -> dict[str, str]:
    """New values for the variables that name a database. Were they unset, `.env` would fill in."""
    changed = {}
    for name, value in inherited.items():
        if url := _URL.match(value):
            changed[name] = address.url(url[1])  # its scheme may choose the driver
        elif _KEYWORDS.fullmatch(value):
            changed[name] = address.keywords
    for family in _FAMILIES:
        members = {f"{family}_{ending}": value for ending, value in address.parts.items()}
        if not members.keys().isdisjoint(inherited):
            changed |= members  # all of them, or a default port would lead to another server
    return changed


def forget_libpq_variables() -> None:
    """Our own connections to the sandbox would fail on a PGSERVICE that cannot be found."""
    for name in list(filter(_OF_LIBPQ.fullmatch, os.environ)):
        del os.environ[name]


def environment_for(inherited: Mapping[str, str], address: Address, nowhere: str) -> dict[str, str]:
    """`nowhere` is a path that does not exist."""
    defaults = {"DATABASE_URL": address.url(), "JDBC_DATABASE_URL": address.url("jdbc:postgresql")}
    kept = {name: value for name, value in inherited.items() if not _OF_LIBPQ.fullmatch(name)}
    of_libpq = {
        "PGHOST": address.host,
        "PGPORT": str(address.port),
        "PGDATABASE": address.database,
        "PGUSER": address.user,
        "PGPASSWORD": address.password,
        "PGSSLMODE": "disable",
        "PGGSSENCMODE": "disable",
        # The files in the user's home name other servers, and open them.
        "PGSERVICEFILE": nowhere,
        "PGSYSCONFDIR": nowhere,
        "PGPASSFILE": nowhere,
    }
    return kept | defaults | redirected(kept, address) | of_libpq
