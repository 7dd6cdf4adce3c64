"""Trial runs for each kind of consumer, with arguments drawn from the rows and the literals."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

from rehearsal_pipeline.impact.reach.branches import KnownFacts
from rehearsal_pipeline.impact.reach.consumers import lists_objects
from rehearsal_pipeline.impact.reach.routines import TRIGGER_TYPE
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.resolution import Context, Resolution
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.impact.static.queries import QueryStatement
from rehearsal_pipeline.impact.trials.compare import Probe
from rehearsal_pipeline.impact.trials.step_limit import may_not_end
from rehearsal_pipeline.rows.row_maker import NewRow, RowMaker
from rehearsal_pipeline.sandbox.schema import Argument, Attribute, Relation, Routine, Trigger
from rehearsal_pipeline.sandbox.session import Failure, Row
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.statements import call_arguments
from rehearsal_pipeline.sql.tokens import identifiers, literals, scan, words
from rehearsal_pipeline.sql.tree import Node, walk

MAX_TRIALS = 48
_ROWS = 8

Trial = tuple[Probe, Probe]  # as run before the change, and after it


@dataclass(frozen=True)
class Source:
    """The column that a parameter is compared with or stored in."""

    table: Relation
    number: int
    inserted: bool = False
    as_array: bool = False


class Probes:
    """Makes the trials for a statement, a view, a function or a trigger."""

    def __init__(self, analysis: CallAnalysis, maker: RowMaker) -> None:
        self.analysis, self.maker = analysis, maker
        self.target, self.schema, self.session = analysis.target, analysis.schema, maker.session
        self._rows: dict[int, list[Row]] = {}
        self._fresh: dict[int, NewRow | None] = {}

    def of_statement(self, statement: QueryStatement) -> Iterator[Trial]:
        resolution = self.analysis.pair(statement.sql, statement.context).before
        sources = self._sources(resolution)
        texts = [statement.sql]
        for routine in self._called(statement.sql):
            texts.append(routine.source)
            inner = self._argument_sources(routine)
            for arguments in call_arguments(statement.sql, routine.name):
                for source, tokens in zip(inner, arguments, strict=False):
                    if source and len(tokens) == 1:
                        sources.setdefault(tokens[0].text, source)
        # A parameter whose type follows the column's stands for one of its values.
        after = self.analysis.pair(statement.sql, statement.context).after.parameter_types
        for number, (was, now) in enumerate(
            zip(resolution.parameter_types, after, strict=False), 1
        ):
            if was != now and self.target.old and was == self.target.column.type_oid:
                sources.setdefault(
                    f"${number}", Source(self.target.table, self.target.column.number)
                )
        wanted = [
            (oid, sources.get(f"${number}"))
            for number, oid in enumerate(resolution.parameter_types, 1)
        ]
        for values in self._combinations(wanted, texts):
            probe = Probe(statement.sql, values, statement.context, statement.source.copy_data)
            yield probe, probe

    def of_view(self, view: Relation) -> Iterator[Trial]:
        if view.kind == "m":
            refresh = Probe(f"REFRESH MATERIALIZED VIEW {view.quoted}")
            yield refresh, refresh
        context = Context((refresh.sql,)) if view.kind == "m" else Context()
        probe = Probe(f"SELECT * FROM {view.quoted}", context=context)
        yield probe, probe

    def of_routine(self, routine: Routine) -> Iterator[Trial]:
        if routine.returns == TRIGGER_TYPE:
            for trigger in self.analysis.reach.triggers_of(routine):
                yield from self.of_trigger(trigger)
            return
        passes_outputs = routine.is_procedure
        pairs = zip(routine.arguments, self._argument_sources(routine), strict=True)
        given = [(a, source) for a, source in pairs if a.is_input or passes_outputs]
        texts = [routine.source, *(called.source for called in self._called(routine.source))]
        may_run = self.analysis.reach.may_run(routine)
        step_limited = tuple(sorted({other.name for other in may_run if may_not_end(other)}))
        for values in self._combinations([(a.type_oid, source) for a, source in given], texts):
            arguments = []
            for (argument, _), value in zip(given, values, strict=True):
                sql = self._argument(argument, value)
                arguments.append(f"VARIADIC {sql}" if argument.mode == "v" else sql)
            call = f"{quote(routine.schema, routine.name)}({', '.join(arguments)})"
            sql = f"{self._calling(routine)} {call}"
            probe = Probe(sql, step_limited=step_limited, has_our_arguments=bool(arguments))
            yield probe, probe

    def _calling(self, routine: Routine) -> str:
        return "CALL" if routine.is_procedure else "SELECT"

    def _argument(self, argument: Argument, value: str | None) -> str:
        target = self.target
        if target.only_renames or argument.type_oid not in target.containing_types:
            return f"{literal(value)}::{'text' if argument.is_polymorphic else argument.type}"
        # A row's text fits only one side, so each side reads the row for itself.
        table = next((t for t in target.family if t.type_oid == argument.type_oid), None)
        return f"(SELECT r FROM {table.quoted} r LIMIT 1)" if table else f"NULL::{argument.type}"

    def of_trigger(self, trigger: Trigger) -> Iterator[Trial]:
        """Writes that fire this trigger alone, so that it is not blamed for its neighbours."""
        table = self.schema.relations[trigger.table]
        family = self.schema.descendants(table.oid)
        kept = {trigger.name, *self.target.added_by_expand}
        others = [t for t in self.schema.triggers if t.table in family and t.name not in kept]
        alone = tuple(
            f"ALTER TABLE {self.schema.relations[t.table].quoted} DISABLE TRIGGER {quote(t.name)}"
            for t in others
        )
        batches = [self._writes(table, trigger, event) for event in trigger.events]
        for batch in islice(zip_longest(*batches), MAX_TRIALS):
            for parents, before, after in filter(None, batch):
                first = Context((*alone, *(row.insert() for row in parents)))
                second = Context((*alone, *(self.changed(row).insert() for row in parents)))
                yield Probe(before, context=first), Probe(after, context=second)

    def _writes(
        self, table: Relation, trigger: Trigger, event: str
    ) -> Iterator[tuple[tuple[NewRow, ...], str, str]]:
        name = table.quoted
        changed = self.target.names | self.analysis.delta.column_names(self.schema)
        if event == "INSERT" and table.is_table and (row := self.fresh_row(table)):
            yield row.parent_rows, row.insert(), self.changed(row).insert()
        elif event == "INSERT":
            yield _either_side(f"INSERT INTO {name} SELECT * FROM {name} LIMIT 1")
        elif event == "TRUNCATE":
            yield _either_side(f"TRUNCATE {name} CASCADE")
        elif event == "DELETE":
            for index in reversed(range(_ROWS)):
                yield _either_side(f"DELETE FROM {name} {_one_row(table, index, changed)}")
        else:
            columns = self._columns_to_update(table, trigger)
            for index in range(_ROWS):
                for column in columns:
                    hinted = self.maker.hints.get(column.name, [])[:4]
                    source = Source(table, column.number)
                    pool = self._fair([*hinted, *self._column(source)[::-1], None], source)
                    was = NewRow(table, {column.name: pool[index % len(pool)]})
                    where = _one_row(table, index, changed)
                    before, after = (
                        f"UPDATE {name} SET {quote(spelled)} = {literal(value)} {where}"
                        for cells in (was.cells, self.changed(was).cells or was.cells)
                        for spelled, value in cells.items()
                    )
                    yield (), before, after

    def _columns_to_update(self, table: Relation, trigger: Trigger) -> list[Attribute]:
        """Those of its UPDATE OF, or else those that it names, or else any one."""
        dropped = self.analysis.delta.columns
        settable = [
            a
            for a in table.attributes
            if not a.generated and a.identity != "a" and (table.oid, a.number) not in dropped
        ]
        if listed := table.numbered(trigger.columns):
            successor = table.attribute(self.target.new)
            return [a for a in listed if a in settable] or ([successor] if successor else listed)
        routine = self.schema.routines.get(trigger.function)
        named = words(trigger.definition + (routine.source if routine else ""))
        if table in self.target.family:
            named = named | self.target.names
        return [a for a in settable if a.name in named] or settable[-1:]

    def fresh_row(self, table: Relation) -> NewRow | None:
        """A row that the table does not have yet, and would accept."""
        if table.oid not in self._fresh:
            with self.session.scratch():
                row = self.maker.another(table, self.target.old)
                self._fresh[table.oid] = self._by_successor(row) if row else None
        return self._fresh[table.oid]

    def _by_successor(self, row: NewRow) -> NewRow:
        """Where a trigger fills the new column from the old, the row that names only the new."""
        old, new = self.target.old, self.target.new
        if (row.table.oid, new) not in self.maker.filled:
            return row
        for sql in row.parents:
            self.session.attempt(sql)
        stored = self.session.attempt(f"{row.insert()} RETURNING {quote(new)}").rows
        return row.without([old]).with_value(new, stored[0][0]) if stored else row

    def changed(self, row: NewRow) -> NewRow:
        """The same row, as it would be written after the change."""
        table, target, lost = row.table, self.target, self.analysis.delta.columns
        if table not in target.family or target.old not in row.cells:
            return row
        value = row.cells[target.old]
        if target.only_renames:
            return row.without([target.old]).with_value(target.new, value)
        if target.conversion:
            [image] = target.conversion.images(self.session, [value])
            return row if isinstance(image, Failure) else row.with_value(target.old, image)
        return row.without([a.name for a in table.attributes if (table.oid, a.number) in lost])

    def _fair(self, values: list[str | None], source: Source | None) -> list[str | None]:
        """Without values of our own making that the new type was never meant to hold."""
        type_judge = self.analysis.type_judge
        if not (type_judge and source and (source.table.oid, source.number) in self.target.columns):
            return values
        return [
            v for v in values if v is None or source.as_array or type_judge.edge_values.accepts(v)
        ]

    def _called(self, text: str) -> list[Routine]:
        named = identifiers(text)
        return [
            routine for routine in self.analysis.reach.reached_routines if routine.name in named
        ]

    def _argument_sources(self, routine: Routine) -> list[Source | None]:
        code = self.analysis.reach.code(routine.oid)
        scope_builder = self.analysis.scope_builder(code, None)
        sources: dict[str, Source] = {}
        for fragment in code.fragments:
            for pair, _ in self.analysis.fragment_pairs(fragment, scope_builder, KnownFacts()):
                sources = self._sources(pair.before) | sources
        numbered = enumerate(routine.arguments, 1)
        return [sources.get(a.name) or sources.get(f"${number}") for number, a in numbered]

    def _sources(self, resolution: Resolution) -> dict[str, Source]:
        """By the name of each parameter or variable."""
        sources: dict[str, Source] = {}

        def note(value: Node, oid: int, number: int, **how: bool) -> None:
            table = self.schema.relations.get(oid)
            if table and number > 0 and (parameter := trees.uncast(value)).tag == "PARAM":
                token = next(scan(resolution.sql, max(resolution.offset(parameter), 0)))
                sources.setdefault(token.name or token.text, Source(table, number, **how))

        for node, scope in trees.scoped(resolution.tree):
            if node.tag in ("OPEXPR", "SCALARARRAYOPEXPR") and len(node.items("args")) == 2:
                for value, column in (node.items("args"), node.items("args")[::-1]):
                    listed = value.items("elements") if value.tag == "ARRAYEXPR" else [value]
                    as_array = node.tag != "OPEXPR" and listed == [value]
                    for oid, number in sorted(trees.origins(column, scope)):
                        for item in listed:
                            note(item, oid, number, as_array=as_array)
        for query in walk(resolution.tree):
            if query.tag == "QUERY" and (index := query.number("resultRelation")):
                oid = query.items("rtable")[index - 1].number("relid")
                for entry in query.items("targetList"):
                    inserted = query.number("commandType") == trees.INSERT
                    note(entry.get("expr"), oid, entry.number("resno"), inserted=inserted)
        return sources

    def _column(self, source: Source) -> list[str | None]:
        table = source.table
        if table.oid not in self._rows:
            # Early and late rows: in real data, the unusual states are often the newest.
            order = ("ORDER BY ctid", "ORDER BY ctid DESC") if table.kind != "v" else ("",)
            reads = (f"SELECT * FROM {table.quoted} {by} LIMIT {_ROWS}" for by in order)
            rows = [row for sql in reads for row in self.session.attempt(sql).rows]
            self._rows[table.oid] = list(dict.fromkeys(rows))
        position = [attribute.number for attribute in table.attributes].index(source.number)
        return [row[position] for row in self._rows[table.oid]]

    def _combinations(
        self, wanted: list[tuple[int, Source | None]], texts: list[str]
    ) -> Iterator[tuple[str | None, ...]]:
        if not wanted:
            return iter([()])
        with self.session.scratch():
            pools = [self._pool(oid, source, texts) or [None] for oid, source in wanted]
        longest = max(map(len, pools), default=1)
        # First in step, so that values from one row stay together; then shifted against each other.
        combinations = (
            tuple(pool[(index + shift * place) % len(pool)] for place, pool in enumerate(pools))
            for indexes in (range(min(longest, 5)), range(5, longest))
            for shift in (0, 1, -1)
            for index in indexes
        )
        return islice(iter(dict.fromkeys(combinations)), MAX_TRIALS)

    def _pool(self, oid: int, source: Source | None, texts: list[str]) -> list[str | None]:
        values = self.maker.values
        type_name = self.session.value("SELECT pg_catalog.format_type($1, -1)", [str(oid)]) or ""
        if oid not in self.schema.types or self.schema.types[oid].kind == "p":
            return ["1"]
        if type_name == "interval" and "generate_series" in words(texts[0]):
            return ["1 day", "1 month", None]  # a step of seconds makes millions of rows
        drawn: list[str | None] = []
        if source and source.inserted and (row := self.fresh_row(source.table)):
            name = source.table.numbered([source.number])[0].name
            drawn += [row.cells.get(name) or values.nth(oid, type_name, 9000)]
        if source:
            drawn += self._column(source)[:_ROWS]
        if source and source.as_array:
            drawn = ["{" + quote(v).replace('""', '\\"') + "}" for v in drawn if v]
        spelled = [*self._about_the_table(oid, texts), *_nearby(texts)]
        drawn += islice(values.valid(spelled, type_name), 12)
        drawn += [*(values.nth(oid, type_name, n) for n in (1, 2, 400)), None]
        return self._fair(drawn, source) if source else list(dict.fromkeys(drawn))

    def _about_the_table(self, oid: int, texts: list[str]) -> list[str]:
        """A whole row, as itself or as a document, or the column's name for dynamic SQL."""
        table, kind = self.target.table, self.schema.types[oid]
        forms = {"json": "to_json({})", "jsonb": "to_jsonb({})"}
        if oid in self.target.row_types or kind.name in forms:
            shown = forms.get(kind.name, "{}").format("t.*")
            reply = self.session.attempt(f"SELECT ({shown})::text FROM {table.quoted} t LIMIT 2")
            row = self.fresh_row(table) if kind.name in forms else None
            fresh = [json.dumps(row.cells)] if row else []
            return fresh + [text for (text,) in reply.rows if text]
        spoken = " ".join(word for text in texts for word in words(text))
        if kind.name == "regclass":
            return [table.quoted]
        by_name = re.search(r"execute|json|hstore", spoken) or any(map(lists_objects, texts))
        names = [self.target.old, table.name, table.schema, table.quoted]
        return names if kind.category == "S" and by_name else []


def _nearby(texts: Iterable[str]) -> Iterator[str]:
    """The literals, then their neighbours, which reach the far side of a comparison."""
    values = [value for text in texts for value in literals(text) if len(value) < 100]
    yield from values
    for step in (1, -1):
        yield from (str(int(value) + step) for value in values if value.isdecimal())


def _one_row(table: Relation, index: int, changed: set[str]) -> str:
    """A WHERE clause for the same row on both sides, although a backfill moves rows.

    The `changed` columns may differ, so they play no part in it.
    """
    if not table.is_table:
        return ""
    keys = (table.numbered(key.columns) for key in table.constraints if key.kind == "u")
    key = next(
        (k for k in keys if k and all(a.not_null and a.name not in changed for a in k)), None
    )
    others = ", ".join(quote(a.name) for a in key or table.attributes if a.name not in changed)
    order = others if key else f"ROW({others})::text, 1, 2"
    row = f"SELECT tableoid, ctid FROM {table.quoted} ORDER BY {order} OFFSET {index} LIMIT 1"
    return f"WHERE (tableoid, ctid) = ({row})"


def _either_side(sql: str) -> tuple[tuple[NewRow, ...], str, str]:
    return (), sql, sql
