"""Group one session's statements into its transactions, and follow its settings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol

from rehearsal_pipeline.capture.protocol import Sent
from rehearsal_pipeline.sql.activity import (
    Activity,
    Setting,
    commits_alone,
    setting_by_name,
    settings_in,
)
from rehearsal_pipeline.sql.names import spell
from rehearsal_pipeline.sql.tokens import opening, tokenize

Settings = dict[str, Setting]

# These concern only the client, and the files are UTF-8 whatever it spoke.
_OF_THE_CLIENT = frozenset(
    """user database options replication application_name client_encoding client_min_messages
    extra_float_digits""".split()  # noqa: SIM905
)
_OPTION = re.compile(r"(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)")
# A statement that fails in one of these ways never fitted the schema, or never ran.
_NEVER_RAN = ("42", "25", "3D", "3F", "0A", "08")


@dataclass(frozen=True)
class Ran:
    sent: Sent
    activity: Activity
    settings: Settings  # in force when it ran
    tag: str = ""
    is_undone: bool = False  # it failed, or its savepoint was rolled back
    prepared: str | None = None  # the PREPARE, if this is an EXECUTE
    sets: tuple[Setting, ...] = ()


@dataclass
class Transaction:
    database: str
    settings: Settings  # the session's, when it began
    statements: list[Ran] = field(default_factory=list)
    is_explicit: bool = False
    is_committed: bool = False


class Recorder(Protocol):
    def activity(self, sql: str) -> Activity: ...

    def inlined(self, sent: Sent, database: str) -> str | None: ...

    def ended(self, transaction: Transaction) -> None: ...


class SessionTracker:
    def __init__(self, parameters: dict[str, str], recorder: Recorder) -> None:
        self._recorder = recorder
        self._database = parameters.get("database") or parameters["user"]
        self._defaults = {setting.name: setting for setting in _at_connection(parameters)}
        self._prepared: dict[str | None, str] = {}
        self._begin(self._defaults)

    def _begin(self, settings: Settings) -> None:
        self._open = Transaction(self._database, settings)
        # These are replaced and never edited, so a statement or a savepoint can keep its own.
        self._in_force = self._lasting = settings
        self._savepoints: list[tuple[str | None, int, Settings, Settings]] = []
        self._has_failed = False

    def succeeded(self, sent: Sent, tag: str) -> None:
        ran = self._ran(sent, tag)
        if ran.activity.kind == "transaction":
            self._control(sent.sql, tag)
        elif ran.activity.kind == "setting":
            sql = self._recorder.inlined(sent, self._database) or sent.sql
            sets = tuple(s for s in settings_in(sql) if s.name not in _OF_THE_CLIENT)
            self._open.statements.append(replace(ran, sets=tuple(self._set(sets))))
        elif ran.activity.verb == "prepare":
            self._prepared[tokenize(sent.sql)[1].name] = sent.sql
        elif ran.activity.kind != "passing":
            self._open.statements.append(ran)
            if not self._open.is_explicit and commits_alone(sent.sql):
                self._end()

    def failed(self, sent: Sent | None, sqlstate: str) -> None:
        self._has_failed = True
        if sent and sent.sql and not sqlstate.startswith(_NEVER_RAN):  # as tests do on purpose
            self._open.statements.append(replace(self._ran(sent, ""), is_undone=True))

    def idle(self) -> None:
        self._end()

    def _ran(self, sent: Sent, tag: str) -> Ran:
        is_execute = opening(sent.sql)[0] == "execute"
        prepared = self._prepared.get(tokenize(sent.sql)[1].name) if is_execute else None
        activity = self._recorder.activity(prepared or sent.sql)
        activity = replace(activity, verb="execute") if prepared else activity
        return Ran(sent, activity, self._in_force, tag, prepared=prepared)

    def _control(self, sql: str, tag: str) -> None:
        keys, name = opening(sql, 6), tokenize(sql)[-1].name
        statements = self._open.statements
        if keys[0] in ("begin", "start"):
            self._open.is_explicit = True
        elif keys[0] == "savepoint":
            self._savepoints.append((name, len(statements), self._in_force, self._lasting))
        elif keys[0] == "release" or "to" in keys:
            while self._savepoints[-1][0] != name:
                self._savepoints.pop()
            if keys[0] == "release":
                self._savepoints.pop()
                return
            _, count, self._in_force, self._lasting = self._savepoints[-1]
            statements[count:] = [replace(ran, is_undone=True) for ran in statements[count:]]
            self._has_failed = False
        else:
            self._has_failed |= tag != "COMMIT"
            self._end()
            self._open.is_explicit = "chain" in keys and "no" not in keys

    def _set(self, settings: tuple[Setting, ...]) -> Iterator[Setting]:
        """Apply them, and yield what does the same in a session that has none of our defaults."""
        for setting in settings:
            names = [setting.name] if setting.name else [n for n in self._in_force if n != "role"]
            for name in names:
                default = self._defaults.get(name) if setting.is_reset else None
                change = replace(default or setting, name=name, is_local=setting.is_local)
                self._in_force = after(self._in_force, change)
                if not setting.is_local:
                    self._lasting = after(self._lasting, change)
                yield change if setting.name or default else reset_of(name)

    def _end(self) -> None:
        transaction = self._open
        transaction.is_committed = not self._has_failed
        self._begin(self._lasting if transaction.is_committed else transaction.settings)
        if transaction.statements:
            self._recorder.ended(transaction)


def after(settings: Settings, change: Setting) -> Settings:
    others = {name: setting for name, setting in settings.items() if name != change.name}
    return others if change.is_reset else others | {change.name: change}


def reset_of(name: str) -> Setting:
    return Setting(name, f"RESET {spell(*name.split('.'))}", is_reset=True)


def _at_connection(parameters: dict[str, str]) -> Iterator[Setting]:
    options = _OPTION.findall(parameters.get("options", ""))
    given = {name.replace("-", "_"): re.sub(r"\\(.)", r"\1", value) for name, value in options}
    for name, value in (given | parameters).items():
        if name.lower() not in _OF_THE_CLIENT and not name.startswith("_pq_."):
            yield setting_by_name(name, value)
