"""The statements that may delete or overwrite rows, whether or not any of our rows match them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rehearsal_pipeline.execution.run import run_step
from rehearsal_pipeline.execution.steps import Step
from rehearsal_pipeline.impact.reach.triggers import with_cascades
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.trees import Scope, Write
from rehearsal_pipeline.sandbox.copies import ProvenCopy
from rehearsal_pipeline.sandbox.schema import Relation, Schema
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.files.writes import spelled_writes
from rehearsal_pipeline.sql.tree import Node, read_tree

_TRACE = """SELECT pg_catalog.set_config('debug_print_rewritten', $1, false),
    pg_catalog.set_config('client_min_messages', $2, false)"""
_TRACED = ("update", "delete", "merge", "insert", "with", "select", "do", "call", "execute")
_NOT_CONDITIONS = ("TARGETENTRY", "CASEEXPR", "MERGEACTION", "OPEXPR", "FUNCEXPR", "BOOLEANTEST")
_IS_NULL, _AND = 0, "and"  # as a NullTest and a BoolExpr spell them


@dataclass(frozen=True)
class TracedWrite:
    step: Step
    table: int
    event: str  # INSERT, UPDATE, DELETE or TRUNCATE
    columns: frozenset[int] = frozenset()  # the existing ones that an UPDATE sets
    overwritten: frozenset[int] = frozenset()  # those that it sets even where they have a value
    is_cascade: bool = False

    @property
    def destroys(self) -> bool:
        return self.event in ("DELETE", "TRUNCATE") or bool(self.overwritten)


class WriteTracer:
    """Has PostgreSQL print each statement that a step runs, in functions and triggers too."""

    def __init__(self, session: Session, schema: Schema, swaps: Mapping[ProvenCopy, Step]) -> None:
        self._session, self._schema, self._swaps = session, schema, swaps
        self._successors: dict[int, dict[int, int]] = defaultdict(dict)  # so far, by table
        self.writes: list[TracedWrite] = []

    def run(self, step: Step) -> Failure | None:
        session = self._session
        for swap in (swap for swap, dropping in self._swaps.items() if dropping == step):
            self._successors[swap.table][swap.copy.number] = swap.dropped.number
        if step.verb not in (*_TRACED, "truncate"):
            return run_step(session, step)
        spelled = list(self._spelled(step))
        session.execute(_TRACE, ["on", "log"])
        with session.listening() as messages:
            failure = run_step(session, step)
        if not failure:
            session.execute(_TRACE, ["off", "notice"])
        details = {detail: None for text, detail in messages if text == "rewritten parse tree:"}
        traced = [write for detail in details for write in self._in_tree(step, read_tree(detail))]
        seen = {(write.table, write.event) for write in traced}
        # Our rows need not have led a block into each of its branches.
        for write in (*traced, *(w for w in spelled if (w.table, w.event) not in seen)):
            self.writes += [write, *self._cascades(write)]
        return failure

    def _spelled(self, step: Step) -> Iterator[TracedWrite]:
        for write in spelled_writes(step.sql or "") if step.verb in ("do", "truncate") else ():
            oid = self._session.value("SELECT pg_catalog.to_regclass($1)::oid", [write.table])
            if table := self._schema.relations.get(int(oid or 0)):
                columns = frozenset(a.number for a in table.attributes if a.name in write.columns)
                filled = {a.number for a in table.attributes if a.name in write.tested_for_null}
                yield TracedWrite(step, table.oid, write.event, columns, columns - filled)

    def _in_tree(self, step: Step, rewritten: list[Node]) -> Iterator[TracedWrite]:
        for query, scope in trees.scoped(rewritten):
            if query.tag != "QUERY" or not query.number("resultRelation"):
                continue
            oid = query.items("rtable")[query.number("resultRelation") - 1].number("relid")
            if not (table := self._schema.relations.get(oid)):
                continue
            numbers = {a.number: a.number for a in table.attributes if not a.generated}
            numbers |= self._successors[oid]
            for action in (query, *query.items("mergeActionList")):
                command = action.number("commandType")
                if command == trees.UPDATE:
                    yield _update(
                        step, table, numbers, action.items("targetList"), (query, action), scope
                    )
                elif command in (trees.DELETE, trees.INSERT):
                    yield TracedWrite(step, oid, "DELETE" if command == trees.DELETE else "INSERT")
            if (conflict := query.get("onConflict")) and conflict.items("onConflictSet"):
                yield _update(
                    step, table, numbers, conflict.items("onConflictSet"), (conflict,), scope
                )

    def _cascades(self, cause: TracedWrite) -> Iterator[TracedWrite]:
        if not cause.destroys:
            return
        cascades = "cascade" in cause.step.part.sql.lower()
        write = Write(cause.table, cause.event, cause.overwritten or None, cascades=cascades)
        for each in with_cascades(write, self._schema)[1:]:
            columns = each.columns or frozenset()
            yield TracedWrite(cause.step, each.table, each.event, columns, columns, is_cascade=True)


def _update(
    step: Step,
    table: Relation,
    old: Mapping[int, int],
    entries: list[Node],
    holders: tuple[Node, ...],
    scope: Scope,
) -> TracedWrite:
    """`old` has the number that each existing column had before the migration."""
    assigned = {e.number("resno"): e.get("expr") for e in entries if not e.flag("resjunk")}
    empty = {column for holder in holders for column in _known_to_be_null(holder, scope)}
    overwritten = (
        number
        for number, value in assigned.items()
        if (table.oid, number) not in empty and not _keeps_value(value, (table.oid, number), scope)
    )
    columns, lost = (
        frozenset(old[n] for n in each if n in old) for each in (assigned, overwritten)
    )
    return TracedWrite(step, table.oid, "UPDATE", columns, lost)


def _known_to_be_null(node: Node, scope: Scope) -> Iterator[tuple[int, int]]:
    """The columns that a condition requires to be NULL, also in a subquery that picks a batch."""
    if node.tag == "NULLTEST" and node.number("nulltesttype") == _IS_NULL:
        yield from trees.origins(node.get("arg"), scope)
    if node.tag == "QUERY" and node is not scope[-1]:
        scope = (*scope, node)
    if node.tag != "BOOLEXPR" or node.text("boolop") == _AND:
        for child in (child for child in node.children if child.tag not in _NOT_CONDITIONS):
            yield from _known_to_be_null(child, scope)


def _keeps_value(value: Node, column: tuple[int, int], scope: Scope) -> bool:
    """As `coalesce(column, …)` does, and `CASE WHEN column IS NULL THEN … ELSE column END`."""
    value = trees.uncast(value)
    if value.tag == "COALESCEEXPR":
        return _keeps_value(value.items("args")[0], column, scope)
    if value.tag == "CASEEXPR":
        return _keeps_value(value.get("defresult"), column, scope) and all(
            column in _known_to_be_null(when.get("expr"), scope) for when in value.items("args")
        )
    if value.tag != "VAR" or value.number("varlevelsup"):
        return False
    is_own_row = value.number("varno") == scope[-1].number("resultRelation")
    return is_own_row and value.number("varattno") == column[1]
