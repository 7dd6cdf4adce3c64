"""The tables that a statement goes through by an index or by address, with no bound on how far.

EXPLAIN takes no block, so PostgreSQL is asked to print each plan that it makes while one runs.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.tree import Node, read_tree

PLAN = "plan:"  # the message whose detail is a plan
_INDEX = """SELECT indrelid::int8, CASE WHEN indisunique THEN indnkeyatts END
    FROM pg_catalog.pg_index WHERE indexrelid = $1"""
_OPERATOR = """SELECT oprname, oprleft::pg_catalog.regtype::text FROM pg_catalog.pg_operator
    WHERE oid = $1"""
_INDEX_ID = re.compile(r":indexid\s+(\d+)")
_IS_NOT_NULL = 1
_ENDS = {"<": "upper", "<=": "upper", ">": "lower", ">=": "lower"}
_FEW_VALUES = ("boolean", "anyenum")
_FILTERS = ("qual", "scan.plan.qual")  # before PostgreSQL 16, and since


def read_without_bounds(session: Session, plans: Iterable[str]) -> set[int]:
    tables = set()
    for text in set(plans):
        indexes = map(int, _INDEX_ID.findall(text))
        if "TIDRANGESCAN" not in text and max(indexes, default=0) < FIRST_USER_OID:
            continue
        for plan in read_tree(text):
            for scan in _scans(plan):
                table, unique_columns = _table_of(session, scan, plan)
                conditions = scan.items("indexqual") or scan.items("tidrangequals")
                if not _is_bounded(_limits(session, conditions), unique_columns):
                    tables.add(table)
    return tables


def _scans(node: Node, is_limited: bool = False) -> Iterator[Node]:
    """A LIMIT ends a scan early, unless a filter may turn every row away."""
    is_limited = node.tag == "LIMIT" or (is_limited and not any(map(node.get, _FILTERS)))
    if not is_limited and ("indexid" in node.fields or node.tag == "TIDRANGESCAN"):
        yield node
    for below in node.children:
        yield from _scans(below, is_limited)


def _limits(session: Session, conditions: list[Node]) -> dict[int, set[str]]:
    """How each column of the index is held, by its position."""
    limits = defaultdict(set)
    for condition in conditions:
        keys = condition.items("largs") or condition.items("args") or condition.items("arg")
        column = max(keys[0].number("varattno"), 1) if keys else 1
        # A comparison of rows has an operator for each column, after the mark of its list.
        if operators := condition.items("opnos")[1:2] or condition.items("opno"):
            [(name, left)] = session.execute(_OPERATOR, operators)
            if name == "=":
                limits[column].add("label" if left in _FEW_VALUES else "value")
            elif name in _ENDS:
                limits[column].add(_ENDS[name])
            else:  # as GIN and GiST search, by any of their columns
                limits[1].add("value")
        elif condition.number("nulltesttype") != _IS_NOT_NULL:
            limits[column].add("null")
    return limits


def _is_bounded(limits: dict[int, set[str]], unique_columns: int) -> bool:
    """An index is sorted by its first column, so a bound on a later one spares none of it.

    Every row may be NULL, or have one label of an enum. Then the next column decides.
    """
    column = 1
    while held := limits.get(column):
        if "value" in held or held >= {"upper", "lower"}:
            return True
        if "null" in held:
            unique_columns = 0
        elif "label" not in held:
            return False
        if column == unique_columns:
            return True
        column += 1
    return False


def _table_of(session: Session, scan: Node, plan: Node) -> tuple[int, int]:
    """With the number of the index's columns, if it is unique."""
    if index := scan.number("indexid"):
        # A block may have dropped the index since.
        [(table, columns)] = session.execute(_INDEX, [str(index)]) or [(None, None)]
        return int(table or 0), int(columns or 0)
    number = scan.number("scanrelid") or scan.number("scan.scanrelid")
    return plan.items("rtable")[number - 1].number("relid"), 0
