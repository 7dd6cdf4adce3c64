"""Take a step's locks so that clients neither queue behind it for long nor deadlock with it.

No order of locks is safe by itself: one writer goes from parent to child, and the check of a
foreign key goes from child to parent. So each attempt gives up well before `deadlock_timeout`,
when PostgreSQL would choose a victim, and every other attempt goes the other way round.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rehearsal_pipeline.execution.watch import BLOCKING, WEAKEST_FIRST
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

ATTEMPTS = 300  # with their pauses, about two minutes
_IN_SQL = {
    "Share": "SHARE",
    "ShareRowExclusive": "SHARE ROW EXCLUSIVE",
    "Exclusive": "EXCLUSIVE",
    "AccessExclusive": "ACCESS EXCLUSIVE",
}
_RELATIONS = f"""SELECT c.oid::int8 AS oid, relkind::text AS kind, quote_ident(nspname) AS schema,
      format('%I.%I', nspname, relname) AS name, seqincrement AS increment,
      ARRAY(SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid) AS parents
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    LEFT JOIN pg_catalog.pg_sequence ON seqrelid = c.oid
    WHERE c.oid >= {FIRST_USER_OID} AND relkind IN ('r', 'p', 'v', 'm', 'S')
      AND relpersistence <> 't'"""
_HELD = """SELECT relation::int8, mode FROM pg_catalog.pg_locks
    WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'relation'"""


@dataclass(frozen=True)
class Lock:
    """One that makes a relation's writers wait, and perhaps its readers."""

    name: str  # qualified, as SQL
    kind: str  # pg_class.relkind
    mode: str
    taking: str  # a statement that takes it, and changes nothing

    @property
    def is_on_table(self) -> bool:
        return self.kind in "rp"


def locks_of(session: Session, work: Callable[[], object]) -> list[Lock]:
    """Those that `work` takes on existing relations, in the transaction that the caller opened."""
    relations = {row["oid"]: row for row in session.records(_RELATIONS)}
    work()
    held: dict[int, str] = {}
    for text, label in session.execute(_HELD):
        oid, mode = int(text or 0), (label or "").removesuffix("Lock")
        if oid in relations and mode in BLOCKING:
            held[oid] = max(mode, held.get(oid, mode), key=WEAKEST_FIRST.index)

    def is_whole(oid: int) -> bool:
        """Whether all that is below it has the same lock."""
        children = (child for child, row in relations.items() if oid in row["parents"])
        return all(held.get(child) == held[oid] and is_whole(child) for child in children)

    locks = []
    for oid, mode in held.items():
        row = relations[oid]
        if any(held.get(parent) == mode and is_whole(parent) for parent in row["parents"]):
            continue
        name, kind = row["name"], row["kind"]
        if kind == "S":
            taking = f"ALTER SEQUENCE {name} INCREMENT {row['increment']}"
        elif kind in "vm":  # LOCK would also lock every table that the view reads
            taking = f"ALTER TABLE {name} SET SCHEMA {row['schema']}"
        else:
            taking = f"LOCK {'' if is_whole(oid) else 'ONLY '}{name} IN {_IN_SQL[mode]} MODE"
        locks.append(Lock(name, kind, mode, taking))
    # A reader takes a view before its tables, and a writer takes a table before its sequence.
    return sorted(locks, key=lambda lock: ({"v": 0, "m": 0, "S": 2}.get(lock.kind, 1), lock.name))


def taking(locks: Sequence[Lock]) -> str | None:
    """PL/pgSQL. It leaves the locks held, and a short `lock_timeout` for the rest of the step."""
    if not locks:
        return None
    lines = []
    if tables := [lock for lock in locks if lock.is_on_table]:
        lines += [
            "SET LOCAL lock_timeout = '3s';  -- ends an autovacuum, and no client waits for it",
            f"LOCK {', '.join(lock.name for lock in tables)} IN SHARE UPDATE EXCLUSIVE MODE;",
        ]
    lines.append(short_timeout(len(locks)))
    forward = [f"{lock.taking};" for lock in locks]
    backward = [f"{lock.taking};" for lock in _with_tables_reversed(locks)]
    if forward == backward:
        lines += forward
    else:
        lines += ["IF rehearsal_try % 2 = 1 THEN", *_indented(forward)]
        lines += ["ELSE", *_indented(backward), "END IF;"]
    # A foreign key needs less of its parent than LOCK does, and then takes the lock itself.
    is_shared = len(tables) > 1 or any(lock.mode != "AccessExclusive" for lock in tables)
    unprivileged = "WHEN insufficient_privilege THEN EXIT;"
    attempts = retrying(lines, unprivileged if is_shared else "")
    return f"{attempts}\nSET LOCAL lock_timeout = '300ms';"


def _with_tables_reversed(locks: Sequence[Lock]) -> list[Lock]:
    tables = [lock for lock in locks if lock.is_on_table]
    return [tables.pop() if lock.is_on_table else lock for lock in locks]


def short_timeout(waits: int) -> str:
    """It starts at 10 ms and grows, until this many waits come to half of `deadlock_timeout`."""
    seconds = "extract(epoch FROM current_setting('deadlock_timeout')::interval)"
    return (
        "PERFORM set_config('lock_timeout', least(9 + rehearsal_try,\n"
        f"        {seconds} * {500 // waits or 1})::int::text, true);"
    )


def retrying(lines: Sequence[str], other_handler: str = "") -> str:
    """PL/pgSQL that runs these lines again, a bounded number of times, if a lock is taken."""
    return "\n".join(
        [
            f"FOR rehearsal_try IN 1..{ATTEMPTS} LOOP BEGIN",
            *_indented([*lines, "EXIT;"]),
            "EXCEPTION WHEN lock_not_available OR deadlock_detected THEN",
            f"    IF rehearsal_try = {ATTEMPTS} THEN RAISE; END IF;",
            "    PERFORM pg_sleep(0.002 * rehearsal_try);",
            *filter(None, [other_handler]),
            "END; END LOOP;",
        ]
    )


def _indented(lines: Sequence[str]) -> list[str]:
    """Only each one's first line, since a later one may be inside a name or a string."""
    return [f"    {line}" for line in lines]
