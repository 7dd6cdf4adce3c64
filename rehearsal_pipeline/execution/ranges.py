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
_UNIQUE_COLUMNS = "CASE WHEN indisunique THEN indnkeyatts END"
_INDEX = f"SELECT indrelid::int8, {_UNIQUE_COLUMNS} FROM pg_catalog.pg_index WHERE indexrelid = $1"
_SORTED_INDEXES = f"""SELECT indkey::text, indnkeyatts, {_UNIQUE_COLUMNS}
    FROM pg_catalog.pg_index JOIN pg_catalog.pg_class c ON c.oid = indexrelid
      JOIN pg_catalog.pg_am a ON a.oid = relam
    WHERE indrelid = $1 AND indpred IS NULL AND indisvalid AND amname = 'btree'"""
_OPERATOR = """SELECT oprname, oprleft::pg_catalog.regtype::text FROM pg_catalog.pg_operator
    WHERE oid = $1"""
_INDEX_ID = re.compile(r":indexid\s+(\d+)")
_IS_NOT_NULL = 1
_ENDS = {"<": "upper", "<=": "upper", ">": "lower", ">=": "lower"}
_FEW_VALUES = ("boolean", "anyenum")
_READING_ALL_FIRST = ("SORT", "AGG", "HASH", "WINDOWAGG")

Limits = dict[int, set[str]]  # how each column is held, by its number


def read_without_bounds(session: Session, plans: Iterable[str]) -> set[int]:
    tables = set()
    for text in set(plans):
        indexes = map(int, _INDEX_ID.findall(text))
        if "TIDRANGESCAN" not in text and max(indexes, default=0) < FIRST_USER_OID:
            continue
        for plan in read_tree(text):
            for scan, filters in _scans(plan):
                table, unique_columns = _table_of(session, scan, plan)
                limits = _limits(session, scan.items("indexqual") or scan.items("tidrangequals"))
                is_searched = any("search" in held for held in limits.values())  # as by GIN or GiST
                if is_searched or _is_bounded(limits, unique_columns):
                    continue
                if not _has_better_index(session, table, [*filters, *scan.items("indexqualorig")]):
                    tables.add(table)
    return tables


def _scans(
    node: Node, is_limited: bool = False, filters: Iterable[Node] = ()
) -> Iterator[tuple[Node, list[Node]]]:
    """Each with the filter on its rows. A LIMIT ends one early, unless rows may be turned away."""
    own = node.items("qual") or node.items("scan.plan.qual")  # before PostgreSQL 16, and since
    if node.tag == "LIMIT" and node.get("limitCount"):
        is_limited = True
    elif own or node.tag in _READING_ALL_FIRST:
        is_limited = False
    if not node.tag.startswith("BITMAP") or node.tag == "BITMAPHEAPSCAN":
        filters = [*own, *node.items("bitmapqualorig")]  # which has those of every index below it
    if not is_limited and ("indexid" in node.fields or node.tag == "TIDRANGESCAN"):
        yield node, list(filters)
    for below in node.children:
        yield from _scans(below, is_limited, filters)


def _has_better_index(session: Session, table: int, conditions: list[Node]) -> bool:
    """On an empty table the planner takes any index. On a large one it takes the narrowest."""
    limits = _limits(session, filter(_compares_a_column, conditions))
    for keys, length, unique_columns in session.execute(_SORTED_INDEXES, [str(table)]):
        columns = [int(key) for key in (keys or "").split()[: int(length or 0)]]
        of_index = {place: limits.get(column, set()) for place, column in enumerate(columns, 1)}
        if _is_bounded(of_index, int(unique_columns or 0)):
            return True
    return False


def _compares_a_column(condition: Node) -> bool:
    """With something that is the same for every row."""
    if condition.tag not in ("OPEXPR", "NULLTEST") and not condition.flag("useOr"):
        return False
    key, *others = _operands(condition)
    return key.tag == "VAR" and not any(map(_has_column, others))


def _has_column(node: Node) -> bool:
    return node.tag == "VAR" or any(map(_has_column, node.children))


def _operands(condition: Node) -> list[Node]:
    found = condition.items("largs") or condition.items("args") or condition.items("arg")
    return [each.get("arg") if each.tag == "RELABELTYPE" else each for each in found]


def _limits(session: Session, conditions: Iterable[Node]) -> Limits:
    limits = defaultdict(set)
    for condition in conditions:
        keys = _operands(condition)
        column = max(keys[0].number("varattno"), 1) if keys else 1
        # A comparison of rows has an operator for each column, after the mark of its list.
        if operators := condition.items("opnos")[1:2] or condition.items("opno"):
            [(name, left)] = session.execute(_OPERATOR, operators)
            if name == "=":
                limits[column].add("label" if left in _FEW_VALUES else "value")
            else:
                limits[column].add(_ENDS.get(name or "", "search"))
        elif condition.number("nulltesttype") != _IS_NOT_NULL:
            limits[column].add("null")
    return limits


def _is_bounded(limits: Limits, unique_columns: int) -> bool:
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
