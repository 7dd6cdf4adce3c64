"""The tables that a block goes through by an index or by address, with no bound at one end.

EXPLAIN takes no block, so PostgreSQL is asked to print each plan that it makes while one runs.
"""

import re
from collections.abc import Iterable, Iterator

from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.tree import Node, read_tree

PLAN = "plan:"  # the message whose detail is a plan
TABLE_OF_INDEX = """SELECT indrelid::int8 FROM pg_catalog.pg_index
    JOIN pg_catalog.pg_class c ON c.oid = indexrelid WHERE {} = $1 AND indpred IS NULL"""
_OPERATOR = "SELECT oprname FROM pg_catalog.pg_operator WHERE oid = $1"
_INDEX_ID = re.compile(r":indexid\s+(\d+)")
_IS_NOT_NULL = 1
_ENDS = {"<": "upper", "<=": "upper", ">": "lower", ">=": "lower"}


def read_without_bounds(session: Session, plans: Iterable[str]) -> set[int]:
    tables = set()
    for text in set(plans):
        indexes = map(int, _INDEX_ID.findall(text))
        if "TIDRANGESCAN" not in text and max(indexes, default=0) < FIRST_USER_OID:
            continue
        for plan in read_tree(text):
            for scan in _scans(plan):
                conditions = scan.items("indexqual") or scan.items("tidrangequals")
                if not _is_bounded(session, conditions):
                    tables.update(_table_of(session, scan, plan))
    return tables


def _scans(node: Node) -> Iterator[Node]:
    if "indexid" in node.fields or node.tag == "TIDRANGESCAN":
        yield node
    for below in node.children if node.tag != "LIMIT" else ():
        yield from _scans(below)


def _is_bounded(session: Session, conditions: list[Node]) -> bool:
    ends = set()
    for condition in conditions:
        # A comparison of rows has an operator for each column, after the mark of its list.
        operators = condition.items("opnos")[1:2] or condition.items("opno")
        name = session.value(_OPERATOR, operators) if operators else None
        keys = condition.items("largs") or condition.items("args") or condition.items("arg")
        # An index is sorted by its first column, so a bound on a later one spares none of it.
        is_later = bool(keys) and keys[0].number("varattno") > 1 and name in ("=", *_ENDS)
        if not (is_later or condition.number("nulltesttype") == _IS_NOT_NULL):
            ends.add(_ENDS.get(name or "", "both"))
    return "both" in ends or ends == {"upper", "lower"}


def _table_of(session: Session, scan: Node, plan: Node) -> list[int]:
    if index := scan.number("indexid"):
        rows = session.execute(TABLE_OF_INDEX.format("c.oid"), [str(index)])
        return [int(oid or 0) for (oid,) in rows]
    number = scan.number("scanrelid") or scan.number("scan.scanrelid")
    return [plan.items("rtable")[number - 1].number("relid")]
