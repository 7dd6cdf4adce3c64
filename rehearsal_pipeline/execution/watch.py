"""Watch what each statement of a migration locks, reads whole and rewrites."""

import json
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise

from rehearsal_pipeline.execution.filled import Filled
from rehearsal_pipeline.execution.ranges import PLAN, read_without_bounds
from rehearsal_pipeline.execution.run import run_step
from rehearsal_pipeline.execution.steps import Step
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.files.blocks import loops_commit, repeated_writes
from rehearsal_pipeline.sql.files.migration_file import fragments_of
from rehearsal_pipeline.sql.files.whole_ranges import written_end_to_end
from rehearsal_pipeline.sql.names import dollar_quote
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.sqlstates import ACTIVE_SQL_TRANSACTION, INVALID_TRANSACTION_TERMINATION
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.tokens import body_of, identifiers, tokenize, words

WEAKEST_FIRST = (
    "AccessShare",
    "RowShare",
    "RowExclusive",
    "ShareUpdateExclusive",
    "Share",
    "ShareRowExclusive",
    "Exclusive",
    "AccessExclusive",
)
BLOCKING = WEAKEST_FIRST[WEAKEST_FIRST.index("Share") :]  # writes, and the last one reads too

# They do no work on a table, and some have to come before any query of a transaction.
_UNWATCHED = ("set", "reset", "savepoint", "release", "rollback", "discard", "show")
_ONLY_IN_A_BLOCK = ("lock", "declare")  # outside one they fail, which our own would hide
# On tiny tables the planner reads all by choice. With these off, it does so only where it must.
_CHOICES = ("enable_seqscan", "enable_indexonlyscan", "enable_mergejoin", "enable_sort")
_PRINTING_PLANS = {"debug_print_plan": "on", "client_min_messages": "log"}
_MARK = "rehearsal: state "
_STATE = f"""pg_catalog.json_build_object(
    'timeout', pg_catalog.current_setting('lock_timeout'),
    'locks', ARRAY(SELECT pg_catalog.json_build_array(relation::int8, mode) FROM pg_catalog.pg_locks
      WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'relation'
        AND relation >= {FIRST_USER_OID}),
    'storage', ARRAY(
      SELECT pg_catalog.json_build_array(c.oid::int8, coalesce(indrelid, c.oid)::int8,
        relfilenode::int8, pg_catalog.pg_stat_get_xact_numscans(c.oid))
      FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_index ON indexrelid = c.oid
      WHERE c.oid >= {FIRST_USER_OID} AND relkind IN ('r', 'i')))"""
_REPORT = f"RAISE INFO '{_MARK}%', {_STATE};"
_COMMITTING_PROCEDURES = f"""SELECT pg_catalog.pg_get_functiondef(oid) FROM pg_catalog.pg_proc
    WHERE oid >= {FIRST_USER_OID} AND prokind = 'p' AND prosrc ~* 'commit|rollback'"""
_SET = "SELECT pg_catalog.set_config($1, $2, false)"


@dataclass
class Observation:
    """Of one statement, by the ids of relations that existed before the migration."""

    step: Step
    locks: dict[int, set[str]] = field(default_factory=dict)  # every mode that is held
    scans: set[int] = field(default_factory=set)
    rewrites: set[int] = field(default_factory=set)
    stalled: dict[int, str] = field(default_factory=dict)  # with the mode that others wait for
    has_lock_timeout: bool = False

    def strongest(self, oid: int) -> str:
        return max(self.locks[oid], key=WEAKEST_FIRST.index)


@dataclass(frozen=True)
class _State:
    timeout: str
    locks: list[tuple[int, str]]
    storage: list[tuple[int, int, int, int]]  # a table or an index, its table, its file, its scans


class Watcher:
    """Runs each step in the transaction that is open, or else in one of its own."""

    def __init__(self, session: Session, schema: Schema, filled: Filled | None = None) -> None:
        self._session, self._schema, self._filled = session, schema, filled or Filled()
        self._table_names = {each.name for each in schema.relations.values() if each.is_table}
        self.observations: list[Observation] = []

    def run(self, step: Step) -> Failure | None:
        session = self._session
        is_alone = not session.in_transaction
        if step.part.role != "statement" or step.verb in _UNWATCHED:
            return run_step(session, step)
        if not is_alone:
            return self._in_transaction(step)
        if step.verb in _ONLY_IN_A_BLOCK:
            return run_step(session, step)
        session.execute("BEGIN")
        failure = self._in_transaction(step)
        at_commit = session.run("ROLLBACK" if failure else "COMMIT").failure
        if failure and failure.sqlstate == INVALID_TRANSACTION_TERMINATION:
            return self._with_own_commits(step)
        if failure and failure.sqlstate == ACTIVE_SQL_TRANSACTION:
            return self._outside_transaction(step)
        return failure or at_commit

    def _in_transaction(self, step: Step) -> Failure | None:
        session, sql = self._session, step.sql or ""
        before, seen = self._state(), Observation(step)
        seen.scans.update(self._written_in_a_loop(step))
        seen.scans.update(self._named(written_end_to_end(sql, self._table_names)))
        keys = self._filled.keys(session, sql)
        with self._following(step) as messages:
            failure = run_step(session, step)
        if failure:
            return failure
        parents = (parent for _, parent in self._filled.keys(session, sql) - keys)
        checked = set(filter(self._is_table, parents))
        plans = [plan for text, plan in messages if text == PLAN]
        self._note(seen, before, self._state(), plans, checked=checked)
        if seen.scans:
            self._filled.note(sql)
        self.observations.append(seen)
        return None

    @contextmanager
    def _following(self, step: Step) -> Iterator[list[tuple[str, str]]]:
        """The messages of a step, among them the plan of each of its queries."""
        session, sql = self._session, step.part.sql
        tables, settings = self._table_names, {}
        if is_query(sql) and not _only_lists_values(sql):
            settings = _PRINTING_PLANS | dict.fromkeys(_CHOICES, "off")
        elif step.verb == "do" and _has_queries(sql, tables):
            settings = dict(_PRINTING_PLANS)
            # Many small reads in one transaction may add up to the whole table.
            if loops_commit(sql, tables) and "client_min_messages" not in words(sql):
                settings |= dict.fromkeys(_CHOICES, "off")
        earlier = {name: session.value(f"SHOW {name}") for name in settings}
        for name, value in settings.items():
            session.execute(_SET, [name, value])
        with session.listening() as messages:
            yield messages
        for name, was in earlier.items():  # after a failure, the rollback does that
            session.run(_SET, [name, was])

    def _written_in_a_loop(self, step: Step) -> set[int]:
        """Batch by batch it goes through the whole table, though here the loop may not turn."""
        return self._named(repeated_writes(step.part.sql, self._table_names))

    def _named(self, names: set[str]) -> set[int]:
        tables = (r for r in self._schema.relations.values() if r.name in names and r.is_table)
        family = (oid for table in tables for oid in self._schema.descendants(table.oid))
        return set(filter(self._is_table, family))

    def _outside_transaction(self, step: Step) -> Failure | None:
        """Its locks are gone when it ends. A table's or index's new file shows the long ones."""
        before = self._state()
        if failure := run_step(self._session, step):
            return failure
        after, seen = self._state(), Observation(step, has_lock_timeout=before.timeout != "0")
        files = {oid: file for oid, _, file, _ in before.storage}
        for oid, table, file, _ in after.storage:
            if not self._is_table(table) or files.get(oid) == file:
                continue
            mode = "Share" if oid in files else "ShareUpdateExclusive"  # a new one is concurrent
            if oid == table:
                mode = "AccessExclusive"
                seen.rewrites.add(table)
            seen.scans.add(table)
            seen.locks.setdefault(table, set()).add(mode)
        seen.stalled = _blocking(seen.locks)
        self.observations.append(seen)
        return None

    def _with_own_commits(self, step: Step) -> Failure | None:
        """A block or a procedure that commits is made to report its state just before."""
        session, sql = self._session, step.sql or ""
        procedures = [text or "" for (text,) in session.execute(_COMMITTING_PROCEDURES)]
        for definition in procedures:
            session.run(_reporting(definition))
        block = f"BEGIN {_REPORT} {_reporting(sql)}; {_REPORT} END"
        with self._following(step) as messages:
            failure = session.run(f"DO {dollar_quote(block)}").failure
        for definition in procedures:
            session.run(definition)
        seen = Observation(step)
        in_a_loop = set() if loops_commit(sql, self._table_names) else self._written_in_a_loop(step)
        places = [place for place, (text, _) in enumerate(messages) if text.startswith(_MARK)]
        for start, end in pairwise(places):
            before, after = (json.loads(messages[at][0].removeprefix(_MARK)) for at in (start, end))
            plans = [plan for text, plan in messages[start:end] if text == PLAN]
            self._note(seen, _State(**before), _State(**after), plans, in_a_loop)
        self.observations.append(seen)
        return failure

    def _state(self) -> _State:
        return _State(**json.loads(self._session.value(f"SELECT {_STATE}") or ""))

    def _note(
        self,
        seen: Observation,
        before: _State,
        after: _State,
        plans: list[str],
        in_a_loop: Set[int] = frozenset(),
        checked: Set[int] = frozenset(),
    ) -> None:
        """Add what happened between two states of one transaction."""
        held: dict[int, set[str]] = {}
        for oid, mode in after.locks:
            if oid in self._schema.relations and self._schema.relations[oid].kind != "S":
                held.setdefault(oid, set()).add(mode.removesuffix("Lock"))
        was = {oid: (file, scans) for oid, _, file, scans in before.storage if self._is_table(oid)}
        now = {oid: (file, scans) for oid, _, file, scans in after.storage if oid in was}
        rewrites = {oid for oid, (file, _) in now.items() if file != was[oid][0]}
        scans = {oid for oid, (_, number) in now.items() if number > was[oid][1]}
        scans.update(filter(self._is_table, read_without_bounds(self._session, plans)))
        scans.update(checked)
        scans.update(oid for oid in in_a_loop if "RowExclusive" in held.get(oid, ()))
        if seen.step.verb == "truncate":  # it reads only the new, empty file, to index it
            rewrites = scans = set()
        if scans or rewrites or (seen.scans and not seen.locks):
            seen.stalled |= _blocking(held)
        seen.scans |= scans | rewrites
        seen.rewrites |= rewrites
        seen.has_lock_timeout = after.timeout != "0"
        for oid, modes in held.items():
            seen.locks.setdefault(oid, set()).update(modes)

    def _is_table(self, oid: int) -> bool:
        return oid in self._schema.relations and self._schema.relations[oid].kind == "r"


def _blocking(locks: dict[int, set[str]]) -> dict[int, str]:
    strongest = {oid: max(modes, key=WEAKEST_FIRST.index) for oid, modes in locks.items()}
    return {oid: mode for oid, mode in strongest.items() if mode in BLOCKING}


def _has_queries(block: str, tables: set[str]) -> bool:
    texts = (f.text for f in fragments_of(block) if f.kind == "expression" or is_query(f.text))
    return any(identifiers(text) & tables for text in texts)


def _only_lists_values(sql: str) -> bool:
    return identifiers(sql).isdisjoint({"select", "update", "delete", "merge", "table"})


def _reporting(sql: str) -> str:
    """The block or the procedure, with a report before each COMMIT and ROLLBACK."""
    body = body_of(sql)
    if body is None or sql.lower().startswith("call"):
        return sql
    tokens = tokenize(body.value)
    edits = [
        Edit(token.start, token.start, f"{_REPORT} ")
        for earlier, token in pairwise(tokens)
        if token.key in ("commit", "rollback")
        and earlier.key in (";", "begin", "then", "else", "loop")
    ]
    reporting = dollar_quote(apply_edits(body.value, edits))
    return apply_edits(sql, [Edit(body.start, body.end, reporting)])
