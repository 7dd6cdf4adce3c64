"""Each transaction's locks: which table, which mode, from which statement, and what waits."""

from typing import Any

from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import ObservedTransaction
from rehearsal_pipeline.report.wording import listed

Numbered = list[tuple[int, dict[str, Any]]]

_BLOCKS = {
    "AccessExclusive": "reads",
    **dict.fromkeys(("Exclusive", "ShareRowExclusive", "Share"), "writes"),
}
_WAITING = {"reads": "Reads and writes wait", "writes": "Writes wait", None: "Nothing waits"}
_MAX_NAMED = 4


def transactions_of(proof: Proof) -> list[dict[str, Any]]:
    estimates, shown = proof.evidence_notes.row_estimates, []
    for transaction in proof.impact_notes.transactions:
        tables = sorted({t for s in transaction.statements for t in (*s.locks, *s.scans)})
        sizes = {table: estimates[table] for table in tables if table in estimates}
        held = _held(transaction)
        shown.append(transaction.model_dump(mode="json") | {"held": held, "row_estimates": sizes})
    return shown


def _held(transaction: ObservedTransaction) -> list[dict[str, Any]]:
    """Each lock, from the statement that takes it to the last that ends with none stronger."""
    held: list[dict[str, Any]] = []
    current: dict[str, dict[str, Any]] = {}
    for statement in transaction.statements:
        current = {t: lock for t, lock in current.items() if statement.locks.get(t) == lock["mode"]}
        for table, mode in statement.locks.items():
            if table not in current:
                taken = {"table": table, "mode": mode, "blocks": _BLOCKS.get(mode)}
                current[table] = {**taken, "from_line": statement.line, "stalled_by": []}
                held.append(current[table])
            current[table]["to_line"] = statement.line
            if table in statement.stalls:
                current[table]["stalled_by"].append(statement.line)
    for lock in held:
        lock["to_end"] = current.get(lock["table"]) is lock
    return held


def by_waiting(transactions: list[dict[str, Any]]) -> tuple[Numbered, Numbered]:
    """Those that make readers or writers wait, and those that hold only other locks."""
    waited_for: Numbered = []
    quiet: Numbered = []
    for number, transaction in enumerate(transactions, 1):
        if held := transaction["held"]:
            blocks = any(lock["blocks"] for lock in held)
            (waited_for if blocks else quiet).append((number, transaction))
    return waited_for, quiet


def transaction_in_words(number: int, transaction: dict[str, Any]) -> str:
    lines = [statement["line"] for statement in transaction["statements"]]
    place = _lines(min(lines, default=0), max(lines, default=0))
    return f"Transaction {number}, {place}{'' if transaction['committed'] else ', rolled back'}"


def _lines(first: int, last: int) -> str:
    return f"line {first}" if first == last else f"lines {first} to {last}"


def held_in_words(lock: dict[str, Any], transaction: dict[str, Any]) -> str:
    end = "the commit" if transaction["committed"] else "the rollback"
    span = f"from line {lock['from_line']} to {end}"
    if not lock["to_end"]:
        span = f"in {_lines(lock['from_line'], lock['to_line'])}"
    text = f"{lock['mode']} on {lock['table']}, {span}."
    stalls = [
        f"line {statement['line']} {_work(statement, transaction)}"
        for statement in transaction["statements"]
        if statement["line"] in lock["stalled_by"] and lock["table"] in statement["stalls"]
    ]
    during = f" while {_some(stalls)}" if stalls else ""
    return f"{text} {_WAITING[lock['blocks']]}{during}."


def _work(statement: dict[str, Any], transaction: dict[str, Any]) -> str:
    """As in `rewrites shop.orders (about 12 rows)`. Empty if it reads no table whole."""
    sizes, rewrites = transaction["row_estimates"], statement["rewrites"]
    scans = [table for table in statement["scans"] if table not in rewrites]
    work = [
        f"{verb} {_some([_with_size(table, sizes.get(table)) for table in tables])}"
        for verb, tables in (("rewrites", rewrites), ("reads all of", scans))
        if tables
    ]
    return listed(work)


def _with_size(table: str, rows: int | None) -> str:
    return table if rows is None else f"{table} (about {count(rows, 'row')})"


def _some(items: list[str]) -> str:
    if len(items) > _MAX_NAMED + 1:
        items = [*items[:_MAX_NAMED], f"{len(items) - _MAX_NAMED:,} more"]
    return listed(items)
