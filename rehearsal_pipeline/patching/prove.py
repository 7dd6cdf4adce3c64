"""Patch a consumer, and offer the patch only once PostgreSQL has shown it to be the same."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from rehearsal_pipeline.impact.reach.branches import KnownFacts
from rehearsal_pipeline.impact.reach.names_as_data import exposure
from rehearsal_pipeline.impact.reach.outputs import (
    OutputTarget,
    flow_of_fragment,
    flow_of_statement,
)
from rehearsal_pipeline.impact.reach.routines import Code, ScopeBuilder, statement_of
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.normal_form import meaning
from rehearsal_pipeline.impact.resolve.resolution import Context, Pair, Resolution, resolve
from rehearsal_pipeline.impact.resolve.trees import StandIn
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.impact.static.queries import QueryStatement, pieces_of, statements_of
from rehearsal_pipeline.impact.trials.arguments import Probes, Trial
from rehearsal_pipeline.impact.trials.compare import Observer
from rehearsal_pipeline.impact.trials.runs import run_trials
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import AFFECTED
from rehearsal_pipeline.patching.candidates import STYLES, Rewriter, Style
from rehearsal_pipeline.sandbox.schema import Routine
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.code.plpgsql import Fragment
from rehearsal_pipeline.sql.edits import Edit, apply_edits, original_offset
from rehearsal_pipeline.sql.names import dollar_quote, spell
from rehearsal_pipeline.sql.queries.placeholders import SQLC_EMBED, for_server, server_edits
from rehearsal_pipeline.sql.sqlstates import UNDEFINED_COLUMN
from rehearsal_pipeline.sql.statements import has_header, inner_query, names_columns, shows_labels
from rehearsal_pipeline.sql.syntax import Unreadable
from rehearsal_pipeline.sql.tokens import Token, line_at, opening, scan, tokenize
from rehearsal_pipeline.sql.tree import Node, walk

MAX_CORRECTIONS = 50
_TRIALS = 6
_DEFAULT = """SELECT pg_get_expr(adbin, adrelid), attidentity
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE (attrelid, attnum) = ($1, $2)"""


class NotProven(Exception):
    """A patch is not offered."""

    def __init__(self, why: Message) -> None:
        super().__init__(why.code)
        self.why = why


@dataclass
class Destination:
    """A database that a patch has to work in."""

    observer: Observer
    view: str | None = None  # as a patch spells it
    stand_ins: Mapping[int, StandIn] = field(default_factory=dict)
    aliases: Mapping[int, StandIn] = field(default_factory=dict)  # the same, before the change
    interim: bool = False  # for before the contract, which will fix the functions


class Patcher:
    """Patches queries and functions for a rename, and proves each patch."""

    def __init__(self, analysis: CallAnalysis, probes: Probes, original: Observer) -> None:
        self.analysis, self.probes, self.original = analysis, probes, original
        self.target = analysis.target
        self._meanings: dict[tuple[Node, str], Hashable] = {}
        self.not_run: set[str] = set()  # whose patch was somewhere compared on no rows

    def query(self, consumer: Consumer, places: list[Destination]) -> str | None:
        """The patched text, or None if the text itself needs no change."""
        statements = pieces_of(consumer, self.analysis)
        edits: list[Edit] = []
        patched: dict[str, str] = {}
        waits_on_others = False
        for statement in statements:
            pair = self.analysis.pair(statement.sql, statement.context)
            labels = shows_labels(statement.sql) or names_columns(statement.sql)
            context = _with_patches(statement.context, patched)
            if self._needs_patch(
                pair, context, places, flow_of_statement(statement.sql), labels=labels
            ):
                proven = self._statement(pair, context, places, labels=labels)
                patched[statement.sql] = apply_edits(statement.sql, proven)
                edits += _in_file(proven, statement)
            if not places[0].interim and self.analysis.reached(pair).effect != "unaffected":
                waits_on_others = True
        if not edits:
            return None
        if waits_on_others:
            raise NotProven(message("patch_waits_on_others"))
        text = apply_edits(consumer.definition, edits)
        for place in places:
            if not self.prove_query(consumer, text, place.observer):
                self.not_run.add(consumer.id)
        return text

    def prove_query(self, consumer: Consumer, text: str, observer: Observer) -> bool:
        """Run the original beside the patched text. True if each edit was compared on rows."""
        statements = pieces_of(consumer, self.analysis)
        rewritten = [for_server(source.text) for source in statements_of(text)]
        patched = dict(zip((statement.sql for statement in statements), rewritten, strict=True))
        compared = True
        for statement in statements:
            context = _with_patches(statement.context, patched)
            if names_columns(statement.sql):  # which no run shows
                was = self.analysis.pair(statement.sql, statement.context).before.tree
                now = resolve(observer.session, patched[statement.sql], context).tree
                if was and now and trees.labels(was) != trees.labels(now):
                    raise NotProven(
                        message(
                            "patch_creates_other_columns", before=_names(was), after=_names(now)
                        )
                    )
            trials = (
                (probe, replace(probe, sql=patched[statement.sql], context=context))
                for probe, _ in self.probes.of_statement(statement)
            )
            compared &= self._run(trials, observer) or patched[statement.sql] == statement.sql
        return compared

    def routine(self, routine: Routine, places: list[Destination]) -> str | None:
        """The patched CREATE statement, not yet run. None if the body itself needs no change."""
        code = self.analysis.reach.code(routine.oid)
        if code.is_bound:
            return None
        self._require_own_trigger_rows(routine, code)
        trigger = next(iter(self.analysis.reach.triggers_of(routine)), None)
        scope_builder = self.analysis.scope_builder(code, trigger)
        patched: dict[Fragment, str] = {}
        edits: list[Edit] = []
        for fragment in code.fragments:
            try:
                edits += self._fragment(fragment, scope_builder, patched, places)
            except NotProven as error:
                line = line_at(code.text, fragment.start)
                raise NotProven(message("patch_fails_at_line", line=line, why=error.why)) from error
        if not edits:
            return None
        body = tokenize(routine.definition)[-1]
        new_body = apply_edits(code.text, edits)
        tag = body.text[: body.text.index("$", 1) + 1]
        quoted = dollar_quote(new_body) if tag in new_body else tag + new_body + tag
        return routine.definition[: body.start] + quoted + ";\n"

    def _require_own_trigger_rows(self, routine: Routine, code: Code) -> None:
        schema = self.analysis.schema
        tables = {t.table for t in schema.triggers if t.function == routine.oid and not t.inherited}
        if len(tables) > 1 and self.target.old in _record_fields(code.text):
            others = sorted(
                schema.relations[oid].qualified for oid in tables - {self.target.table.oid}
            )
            raise NotProven(
                message("patch_function_is_shared", tables=tuple(others), column=self.target.old)
            )

    def _fragment(
        self,
        fragment: Fragment,
        scope_builder: ScopeBuilder,
        patched: dict[Fragment, str],
        places: list[Destination],
    ) -> list[Edit]:
        """Its edits, at their offsets in the body. Its new text is added to `patched`."""
        resolved = self.analysis.fragment_pairs(fragment, scope_builder, KnownFacts())
        pairs = [pair for pair, _ in resolved]
        context = scope_builder.context(fragment, patched)
        if pairs:
            context = replace(context, search_path=pairs[0].context.search_path)
        # A record takes its field names from the labels, and so may a caller.
        keeps_labels = (
            scope_builder.fills_record(fragment)
            or scope_builder.code.shows_labels(fragment, fragment.text)
            or (fragment.kind == "statement" and names_columns(fragment.text))
        )

        def needs_patch(pair: Pair) -> bool:
            flow = flow_of_fragment(fragment, scope_builder, self.target, pair.before)
            return self._needs_patch(pair, context, places, flow, labels=keeps_labels)

        if not any(map(needs_patch, pairs)):
            return []
        if fragment.kind == "dynamic":
            raise NotProven(message("patch_sql_is_dynamic"))
        if fragment.kind == "declaration":
            edits = self._declaration(fragment)
        else:
            labels = keeps_labels or fragment.opens_cursor  # anyone may fetch it by name
            proven = self._statement(pairs[0], context, places, labels=labels)
            edits = [edit.shifted(statement_of(fragment)[1]) for edit in proven]
        patched[fragment] = apply_edits(fragment.text, [e.shifted(-fragment.start) for e in edits])
        if fragment.kind == "declaration":
            declaring = scope_builder.context(fragment, patched)
            if any(resolve(p.observer.session, "SELECT NULL", declaring).failure for p in places):
                raise NotProven(message("patch_declares_column_type", column=self.target.old))
        return edits

    def prove_routine(self, routine: Routine, observer: Observer, *, renamed: bool) -> bool:
        """Run a function that has been replaced in `observer`'s database beside the original."""
        trials = self.probes.of_routine(routine)
        return self._run(((was, now if renamed else was) for was, now in trials), observer)

    def _declaration(self, fragment: Fragment) -> list[Edit]:
        named = [token for token in scan(fragment.text) if token.name == self.target.old][-1:]
        new = spell(self.target.new)
        return [Edit(token.start, token.end, new).shifted(fragment.start) for token in named]

    def _needs_patch(
        self,
        pair: Pair,
        context: Context,
        places: list[Destination],
        flow: OutputTarget,
        *,
        labels: bool,
    ) -> bool:
        if pair.before.failure:
            return False
        if context != pair.context:  # an earlier patch may have fixed it
            after = resolve(places[-1].observer.session, pair.before.sql, context)
            pair = Pair(context, pair.before, after)
        own = self.analysis.own(pair, labels=labels, flow=flow)
        return own.effect in AFFECTED or own.by_keys

    def _statement(
        self, pair: Pair, context: Context, places: list[Destination], *, labels: bool
    ) -> list[Edit]:
        before, prefix = pair.before, []
        if has_header(before.sql) and self.analysis.copies_column(before.sql):
            raise NotProven(message("patch_copy_has_header"))
        first = next(scan(inner_query(before.sql) or before.sql))
        if first.key == "table":
            prefix = [Edit(first.start, first.end, "SELECT * FROM")]
            before = resolve(self.analysis.before, apply_edits(before.sql, prefix), pair.context)
        if places[0].view and opening(before.sql)[0] == "copy" and before.tree is None:
            raise NotProven(message("patch_copy_from_view"))
        try:
            rewriter = Rewriter(before, self.target, places[0].view, labels=labels)
        except Unreadable as error:
            raise NotProven(message("patch_unparsed")) from error
        keyed = _has_whole_rows(before)  # then the labels inside subqueries can become data
        refusal = None
        for style in (style for style in STYLES if not keyed or style.inner_labels or style.wrap):
            edits, failure = self._corrected(rewriter, style, context, places[0])
            refusal = refusal or failure
            sql = apply_edits(before.sql, edits)
            if edits and all(self._same(before, sql, context, p, labels=labels) for p in places):
                for place in places:
                    self._require_defaults(sql, context, place)
                return [Edit(0, len(pair.before.sql), sql)] if prefix else edits
        children = [table for _, table in rewriter.tables if table is not self.target.table]
        if places[0].view and children:
            raise NotProven(message("patch_names_child_table", table=children[0].qualified))
        if places[0].view and refusal:
            raise NotProven(message("patch_refused_on_view", condition=refusal.condition))
        raise NotProven(message("patch_not_found"))

    def _require_defaults(self, sql: str, context: Context, place: Destination) -> None:
        """SET ... = DEFAULT takes the default of the column that it names, or else NULL."""
        session = place.observer.session
        for oid, number in _set_to_default(resolve(session, sql, context).tree):
            stand_in = place.stand_ins.get(oid)
            if stand_in is None or number not in stand_in.numbers:
                continue
            [column] = self.target.table.numbered([stand_in.numbers[number]])
            with session.scratch():
                session.execute("SET LOCAL search_path = pg_catalog")
                defaults = session.execute(_DEFAULT, [str(oid), str(number)])
            if defaults != [(column.default, column.identity)]:
                raise NotProven(message("patch_loses_default", column=column.name))

    def _corrected(
        self, rewriter: Rewriter, style: Style, context: Context, place: Destination
    ) -> tuple[list[Edit], Failure | None]:
        """Rename what PostgreSQL still cannot find, where the tree gave no location."""
        also: set[Token] = set()
        for _ in range(MAX_CORRECTIONS):
            edits = rewriter.edits(style, also)
            sql = apply_edits(rewriter.before.sql, edits)
            failure = resolve(place.observer.session, sql, context).failure
            if failure is None or failure.sqlstate != UNDEFINED_COLUMN:
                break
            suspect = rewriter.suspect_at(original_offset(failure.position or 0, edits), also)
            if suspect is None:
                break
            also.add(suspect)
        return edits, failure

    def _same(
        self, before: Resolution, sql: str, context: Context, place: Destination, *, labels: bool
    ) -> bool:
        after = resolve(place.observer.session, sql, context)
        if after.failure or before.tree is None or after.tree is None:
            return after.failure is None and before.tree is None  # the run has to prove it
        return (
            self._meaning(before.tree, place.aliases) == self._meaning(after.tree, place.stand_ins)
            and (not labels or trees.labels(before.tree) == trees.labels(after.tree))
            and exposure(after.rewritten, self.target, set()) is None
        )

    def _meaning(self, tree: Node, views: Mapping[int, StandIn]) -> Hashable:
        key = tree, str(views)
        if key not in self._meanings:
            self._meanings[key] = meaning(tree, self.analysis.schema, views)
        return self._meanings[key]

    def _run(self, trials: Iterable[Trial], observer: Observer) -> bool:
        """Whether the patched version was compared on rows. It must not differ."""
        runs = run_trials(self.original, observer, trials, limit=_TRIALS)
        if runs.difference:
            raise NotProven(message("patch_differs_when_run", what=runs.difference.what))
        return runs.matched


def _names(tree: Node) -> tuple[str, ...]:
    return tuple(label or "?column?" for label in trees.labels(tree))


def _with_patches(context: Context, patched: Mapping[str, str]) -> Context:
    return replace(context, prelude=tuple(patched.get(sql, sql) for sql in context.prelude))


def _in_file(edits: list[Edit], statement: QueryStatement) -> Iterator[Edit]:
    placeholders = server_edits(statement.source.text)
    for edit in edits:
        start, end = (original_offset(at, placeholders) for at in (edit.start, edit.end))
        if SQLC_EMBED.match(statement.source.text, start):
            raise NotProven(message("patch_would_spell_out_embed"))
        yield Edit(start, end, edit.text).shifted(statement.source.start)


def _has_whole_rows(resolution: Resolution) -> bool:
    written = (n for n in walk(resolution.tree) if n.tag == "VAR" and n.number("location") >= 0)
    return any(variable.number("varattno") == 0 for variable in written)


def _set_to_default(tree: Node | None) -> Iterator[tuple[int, int]]:
    """Each relation and column that an UPDATE, a MERGE or an ON CONFLICT sets to DEFAULT."""
    for node, scope in trees.scoped(tree):
        updates = (
            node.tag in ("QUERY", "MERGEACTION") and node.number("commandType") == trees.UPDATE
        )
        for entry in node.items("targetList" if updates else "onConflictSet"):
            if entry.get("expr").tag == "SETTODEFAULT":
                written = scope[-1].items("rtable")[scope[-1].number("resultRelation") - 1]
                yield written.number("relid"), entry.number("resno")


def _record_fields(body: str) -> set[str | None]:
    tokens = tokenize(body)
    rows = (i for i, token in enumerate(tokens[:-2]) if token.key in ("new", "old"))
    return {tokens[index + 2].name for index in rows if tokens[index + 1].key == "."}
