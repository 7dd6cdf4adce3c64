"""Show that two queries give the same rows, by PostgreSQL planning them alike.

The planner expands views, and drops the joins and outputs that nothing needs. So a view that
gains a column, or that stands in for a renamed table, has the plan that its readers had before.
"""

import json
from collections.abc import Hashable, Iterator
from typing import Any

from rehearsal_pipeline.impact.delta.delta import Delta
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.tokens import tokenize

Plan = dict[str, Any]

# With these off, neither an index nor a cost decides the plan's shape.
_METHODS = "indexscan indexonlyscan bitmapscan hashjoin mergejoin material hashagg".split()  # noqa: SIM905
_OF_COST = ("Inner Unique", "Alias", "Schema", "Relation Name", "Plans", "Parallel Aware")


def plan_of(session: Session, query: str, delta: Delta | None = None) -> Hashable | None:
    """None if it cannot be planned. With `delta`, tables and columns get their earlier names."""
    with session.scratch():
        for method in _METHODS:
            session.execute(f"SET LOCAL enable_{method} = off")
        session.execute("SET LOCAL max_parallel_workers_per_gather = 0")
        session.execute("SET LOCAL join_collapse_limit = 1")
        session.execute("SET LOCAL search_path = pg_catalog")
        reply = session.run(f"EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) {query}")
    if reply.failure:
        return None
    return _PlanReader(json.loads(reply.rows[0][0] or "")[0]["Plan"], delta).root()


def _nodes(plan: Plan) -> Iterator[Plan]:
    yield plan
    for below in plan.get("Plans", []):
        yield from _nodes(below)


class _PlanReader:
    def __init__(self, plan: Plan, delta: Delta | None) -> None:
        self._plan, self._delta = plan, delta
        self._scans = {node["Alias"]: node for node in _nodes(plan) if "Alias" in node}

    def root(self) -> Hashable:
        return self._value(self._plan.get("Output", [])), self._node(self._plan)

    def _node(self, node: Plan) -> Hashable:
        # A scan or a join hands on whatever is cheapest. What it computes shows further up.
        hands_on = "Relation Name" in node or "Join Type" in node
        skipped = (*_OF_COST, "Output") if hands_on else _OF_COST
        details = [
            (name, self._value(value)) for name, value in node.items() if name not in skipped
        ]
        if hands_on:
            details.append(
                ("Computes", self._value([o for o in node.get("Output", []) if "(" in o]))
            )
        return self._table(node), tuple(details), tuple(map(self._node, node.get("Plans", [])))

    def _table(self, scan: Plan) -> Hashable:
        name = scan.get("Schema", ""), scan.get("Relation Name", "")
        now = self._delta.after.named(*name) if self._delta else None
        if not (now and self._delta):
            return name
        was = self._delta.before.relations.get(now.oid)
        return (was.schema, was.name) if was else ("new", *name)

    def _value(self, value: Any) -> Hashable:
        if isinstance(value, list):
            return tuple(map(self._value, value))
        return self._expression(value) if isinstance(value, str) else json.dumps(value)

    def _expression(self, text: str) -> Hashable:
        """With each scan's number in place of its alias, which a lone one does without."""
        tokens, read = tokenize(text), list[Hashable]()
        lone = next(iter(self._scans)) if len(self._scans) == 1 else None
        index = 0
        while index < len(tokens):
            token, following = tokens[index], [t.key for t in tokens[index + 1 : index + 2]]
            if token.name and token.name in self._scans and following == ["."]:
                place = "" if lone else list(self._scans).index(token.name)
                column = tokens[index + 2]
                read.append((place, self._column(token.name, column.name or column.text)))
                index += 3
                continue
            is_column = lone and token.name and following != ["("]
            read.append(("", self._column(lone, token.name)) if lone and is_column else token.text)
            index += 1
        return _in_any_order(iter(read))

    def _column(self, alias: str, name: str | None) -> str | None:
        scan = self._scans[alias]
        if self._delta is None or name is None:
            return name
        table = self._delta.after.named(scan.get("Schema", ""), scan.get("Relation Name", ""))
        column = table.attribute(name) if table else None
        if not (table and column):
            return name
        was = self._delta.column_before(table, column)
        return was.name if was else f"new {name}"


def _in_any_order(tokens: Iterator[Hashable]) -> Hashable:
    """Up to the closing bracket. A plan puts one around each operator and its operands."""
    group: list[Hashable] = []
    for token in tokens:
        if token == ")":
            break
        group.append(_in_any_order(tokens) if token == "(" else token)
    for operator in ("=", "<>", "AND", "OR", ("", "and"), ("", "or")):
        if operator in group and len(group) == 2 * group.count(operator) + 1:
            return operator, frozenset(group[::2])
    return tuple(group)
