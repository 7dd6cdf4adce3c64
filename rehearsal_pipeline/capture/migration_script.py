"""`migration.sql`: what changed the database, as one session would send it.

Transactions stand in the order in which they committed. Each is preceded by what it takes to get
from the settings of the one before to those of its own session.
"""

import re
from collections.abc import Callable, Iterator

from rehearsal_pipeline.capture.protocol import Sent
from rehearsal_pipeline.capture.transactions import Ran, Settings, Transaction, after, reset_of
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB
from rehearsal_pipeline.sql.activity import Setting
from rehearsal_pipeline.sql.files.migration_file import headline, read_migration
from rehearsal_pipeline.sql.names import comment, literal
from rehearsal_pipeline.sql.redaction.secrets import MASK, setting_without_secrets
from rehearsal_pipeline.sql.statements import inner_query
from rehearsal_pipeline.sql.tokens import tokenize

MAX_SCRIPT_BYTES = 256 * MIB
_END_OF_DATA = re.compile(r"^\\\.\r?$", re.MULTILINE)
_LAST_LINE = re.compile(r"^\\\.\r?\n?\Z", re.MULTILINE)


class MigrationScript:
    def __init__(self, inlined: Callable[[Sent, str], str | None]) -> None:
        self._inlined = inlined
        self._blocks: list[str] = []
        self._settings: Settings = {}
        self._size = 0
        self.transactions = 0
        self.lost: list[str] = []  # the opening words of what could not be written down

    @property
    def text(self) -> str:
        return "".join(f"\n{block}" for block in self._blocks)

    def add(self, transaction: Transaction, changes: Callable[[Ran], bool]) -> None:
        """Add a transaction that committed, if any of its statements `changes` something."""
        done = [r for r in transaction.statements if not (r.is_undone or _would_mislead(r))]
        if not any(map(changes, done)):
            return
        # A read changes nothing, but while it runs, the locks that came before it are held.
        locked = next((index for index, ran in enumerate(done) if _locks(ran)), len(done))
        kept = [
            ran
            for index, ran in enumerate(done)
            if changes(ran) or ran.sets or (index >= locked and _uses_a_table(ran))
        ]
        lines = [line for ran in kept for line in self._lines(ran, transaction.database)]
        if transaction.is_explicit or len(kept) > 1:
            lines = ["BEGIN;", *lines, "COMMIT;"]
        lines[:0] = map(_set, self._switch_to(transaction.settings))
        for setting in (s for ran in kept for s in ran.sets if not s.is_local):
            self._settings = after(self._settings, setting)
        self.transactions += 1
        self._blocks.append("".join(f"{line}\n" for line in lines))
        self._size += len(self._blocks[-1])
        if self._size > MAX_SCRIPT_BYTES:
            raise InvalidInput(
                f"The command committed more SQL than the limit of {MAX_SCRIPT_BYTES // MIB} MiB."
            )

    def _switch_to(self, settings: Settings) -> Iterator[Setting]:
        before, self._settings = self._settings, settings
        yield from (reset_of(name) for name in before if name not in settings)
        yield from (setting for name, setting in settings.items() if before.get(name) != setting)

    def _lines(self, ran: Ran, database: str) -> Iterator[str]:
        if ran.sets:
            yield from map(_set, ran.sets)
            return
        sql, rows = self._inlined(ran.sent, database), ran.sent.copied
        if isinstance(rows, str):
            rows = _LAST_LINE.sub("", rows)
        if sql is None or isinstance(rows, bytes) or _END_OF_DATA.search(rows or ""):
            self.lost.append(headline(ran.sent.sql))
            yield not_captured(f"Its values cannot be written as SQL: {self.lost[-1]}")
        elif ran.prepared:
            yield from (f"{ran.prepared};", f"{sql};", f"DEALLOCATE {tokenize(sql)[1].text};")
        elif ran.activity.verb == "declare":
            yield f"{(inner_query(sql) or sql).strip()};"
        elif rows is not None:
            ending = "\n" if rows and not rows.endswith("\n") else ""
            yield f"{sql};\n{rows}{ending}\\."
        else:
            yield f"{sql};"


def not_captured(why: str) -> str:
    """`check` runs no command of psql's, and asks for review when it meets one."""
    return f"{comment(why)}\n\\not_captured"


def _locks(ran: Ran) -> bool:
    return ran.activity.kind in ("definition", "lock") and not ran.activity.is_bookkeeping


def _uses_a_table(ran: Ran) -> bool:
    return bool(ran.activity.tables) and not ran.activity.is_bookkeeping


def _would_mislead(ran: Ran) -> bool:
    """`check` would take an UPDATE of a version table for one of a large table of the team's."""
    activity = ran.activity
    if not (activity.is_about_versions and activity.kind == "write") or activity.verb == "insert":
        return False
    return read_migration(ran.sent.sql)[0].role != "ignored"


def _set(setting: Setting) -> str:
    if not setting.is_reset and setting_without_secrets(setting.name, "?") == MASK:
        arguments = f"{literal(setting.name)}, '{MASK}', {str(setting.is_local).lower()}"
        return f"SELECT pg_catalog.set_config({arguments});"
    return f"{setting.sql};"
