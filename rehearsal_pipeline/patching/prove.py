"""Patch a consumer, and offer the patch only once PostgreSQL has shown it to be the same."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

from rehearsal_pipeline.impact.reach.branches import KnownFacts
from rehearsal_pipeline.impact.reach.names_as_data import exposure
from rehearsal_pipeline.impact.reach.outputs import (
    OutputTarget,
    flow_of_fragment,
    flow_of_statement,
)
from rehearsal_pipeline.impact.reach.routines import statement_of
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED
from rehearsal_pipeline.impact.resolve.normal_form import meaning
from rehearsal_pipeline.impact.resolve.resolution import Context, Pair, Resolution, resolve
from rehearsal_pipeline.impact.resolve.trees import StandIn
from rehearsal_pipeline.impact.static.calls import Analysis
from rehearsal_pipeline.impact.static.queries import Piece, pieces_of, statements_of
from rehearsal_pipeline.impact.trials.arguments import Probes, Trial
from rehearsal_pipeline.impact.trials.compare import Observer, compare
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import AFFECTED
from rehearsal_pipeline.patching.candidates import STYLES, Recaster, Rewriter, Style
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

_MAX_CORRECTIONS = 50
_TRIALS = 6
_DEFAULT = """SELECT pg_get_expr(adbin, adrelid), attidentity
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE (attrelid, attnum) = ($1, $2)"""


class NotProven(Exception):
    """Why a patch is not offered."""


@dataclass
class Destination:
    """A database that a patch has to work in."""

    observer: Observer
    view: str | None = None  # as a patch spells it
    stand_ins: Mapping[int, StandIn] = field(default_factory=dict)
    aliases: Mapping[int, StandIn] = field(default_factory=dict)  # the same, before the change
    interim: bool = False  # for before the contract, which will mend the functions


class Patcher:
    def __init__(self, analysis: Analysis, probes: Probes, original: Observer) -> None:
        self.analysis, self.probes, self.original = analysis, probes, original
        self.target = analysis.target
        self._meanings: dict[tuple[Node, str], Hashable] = {}
        self.not_run: set[str] = set()  # whose patch was somewhere compared on no rows

    def query(self, consumer: Consumer, places: list[Destination]) -> str | None:
        """The patched text, or None if the text itself needs no change."""
        pieces = pieces_of(consumer, self.analysis)
        edits: list[Edit] = []
        patched: dict[str, str] = {}
        waits_on_others = False
        for piece in pieces:
            pair = self.analysis.pair(piece.sql, piece.context)
            labels = shows_labels(piece.sql) or names_columns(piece.sql)
            context = _with_patches(piece.context, patched)
            if self._needs_patch(
                pair, context, places, flow_of_statement(piece.sql), labels=labels
            ):
                found = self._statement(pair, context, places, labels=labels)
                patched[piece.sql] = apply_edits(piece.sql, found)
                edits += _in_file(found, piece)
            if not places[0].interim and self.analysis.reached(pair).effect != "unaffected":
                waits_on_others = True
        if not edits:
            return None
        if waits_on_others:
            raise NotProven("it also calls or fires something that the change affects")
        text = apply_edits(consumer.definition, edits)
        for place in places:
            if not self.prove_query(consumer, text, place.observer):
                self.not_run.add(consumer.id)
        return text

    def prove_query(self, consumer: Consumer, text: str, observer: Observer) -> bool:
        """Run the original beside the patched text. True if each edit was compared on rows."""
        pieces = pieces_of(consumer, self.analysis)
        rewritten = [for_server(statement.text) for statement in statements_of(text)]
        patched = dict(zip((piece.sql for piece in pieces), rewritten, strict=True))
        compared = True
        for piece in pieces:
            context = _with_patches(piece.context, patched)
            if names_columns(piece.sql):  # which no run shows
                was = self.analysis.pair(piece.sql, piece.context).before.tree
                now = resolve(observer.session, patched[piece.sql], context).tree
                if was and now and trees.labels(was) != trees.labels(now):
                    raise NotProven("the patched version gives what it creates other columns")
            trials = (
                (probe, replace(probe, sql=patched[piece.sql], context=context))
                for probe, _ in self.probes.of_piece(piece)
            )
            compared &= self._run(trials, observer) or patched[piece.sql] == piece.sql
        return compared

    def routine(self, routine: Routine, places: list[Destination]) -> str | None:
        """The patched CREATE statement, not yet run. None if the body itself needs no change."""
        code = self.analysis.reach.code(routine.oid)
        if code.is_bound:
            return None
        if len(
            {
                trigger.table
                for trigger in self.analysis.reach.schema.triggers
                if trigger.function == routine.oid and not trigger.inherited
            }
        ) > 1 and (self.target.old in _record_fields(code.text)):
            raise NotProven("triggers on other tables share it, and their rows keep the old name")
        scope_builder = self.analysis.scope_builder(
            code, next(iter(self.analysis.reach.triggers_of(routine)), None)
        )
        patched: dict[Fragment, str] = {}
        edits: list[Edit] = []
        for fragment in code.fragments:
            pairs = [
                pair
                for pair, _ in self.analysis.fragment_pairs(fragment, scope_builder, KnownFacts())
            ]
            context = scope_builder.context(fragment, patched)
            if pairs:
                context = replace(context, search_path=pairs[0].context.search_path)
            # A record takes its field names from the labels, and so may a caller.
            keeps_labels = (
                scope_builder.fills_record(fragment)
                or code.shows_labels(fragment, fragment.text)
                or (fragment.kind == "statement" and names_columns(fragment.text))
            )
            if not any(
                self._needs_patch(
                    p,
                    context,
                    places,
                    flow_of_fragment(fragment, scope_builder, self.target, p.before),
                    labels=keeps_labels,
                )
                for p in pairs
            ):
                continue
            where = f"line {line_at(code.text, fragment.start)}"
            if fragment.kind == "dynamic":
                raise NotProven(f"{where} is dynamic SQL")
            if fragment.kind == "declaration":
                found = self._declaration(fragment)
            else:
                labels = keeps_labels or fragment.opens_cursor  # anyone may fetch it by name
                try:
                    made = self._statement(pairs[0], context, places, labels=labels)
                except NotProven as reason:
                    raise NotProven(f"at {where}, {reason}") from reason
                found = [edit.shifted(statement_of(fragment)[1]) for edit in made]
            edits += found
            patched[fragment] = apply_edits(
                fragment.text, [e.shifted(-fragment.start) for e in found]
            )
            if fragment.kind == "declaration" and any(
                resolve(
                    p.observer.session, "SELECT NULL", scope_builder.context(fragment, patched)
                ).failure
                for p in places
            ):
                raise NotProven(f"{where} takes its type from the table's column")
        if not edits:
            return None
        body = tokenize(routine.definition)[-1]
        new_body = apply_edits(code.text, edits)
        tag = body.text[: body.text.index("$", 1) + 1]
        quoted = dollar_quote(new_body) if tag in new_body else tag + new_body + tag
        return routine.definition[: body.start] + quoted + ";\n"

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
        if context != pair.context:  # an earlier patch may have mended it
            after = resolve(places[-1].observer.session, pair.before.sql, context)
            pair = Pair(context, pair.before, after)
        own = self.analysis.own(pair, labels=labels, flow=flow)
        return own.effect in AFFECTED or own.by_keys

    def _statement(
        self, pair: Pair, context: Context, places: list[Destination], *, labels: bool
    ) -> list[Edit]:
        before, prefix = pair.before, []
        if has_header(before.sql) and self.analysis.copies_column(before.sql):
            raise NotProven("COPY takes its header from the table's column names")
        first = next(scan(inner_query(before.sql) or before.sql))
        if first.key == "table":
            prefix = [Edit(first.start, first.end, "SELECT * FROM")]
            before = resolve(self.analysis.before, apply_edits(before.sql, prefix), pair.context)
        if places[0].view and opening(before.sql)[0] == "copy" and before.tree is None:
            raise NotProven("COPY does not take a view")
        try:
            rewriter = Rewriter(before, self.target, places[0].view, labels=labels)
        except Unreadable as error:
            raise NotProven(f"it could not be parsed for patching: {error}") from error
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
        if places[0].view and any(table is not self.target.table for _, table in rewriter.tables):
            raise NotProven("it names a partition or heir, and the view is of the whole table")
        if places[0].view and refusal:
            raise NotProven(f"PostgreSQL refuses it on a view ({refusal.condition})")
        raise NotProven("no edit was found that PostgreSQL resolves to the same columns")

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
                found = session.execute(_DEFAULT, [str(oid), str(number)])
            if found != [(column.default, column.identity)]:
                raise NotProven(f"SET ... = DEFAULT would not get the default of {column.name}")

    def _corrected(
        self, rewriter: Rewriter, style: Style, context: Context, place: Destination
    ) -> tuple[list[Edit], Failure | None]:
        """Rename what PostgreSQL still cannot find, where the tree gave no location."""
        also: set[Token] = set()
        for _ in range(_MAX_CORRECTIONS):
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
        compared = False
        for trial in islice(trials, _TRIALS):
            run = compare(self.original, observer, *trial)
            if run.differs:
                raise NotProven(f"when run, the patched version {run.what}")
            if run.outcome == "abandoned":
                break
            compared |= run.outcome == "same"
        return compared


class CastPatcher(Patcher):
    """For a change of type. It keeps the fewest casts with which the statement is unaffected."""

    def _needs_patch(
        self,
        pair: Pair,
        context: Context,
        places: list[Destination],
        flow: OutputTarget,
        *,
        labels: bool,
    ) -> bool:
        flow = replace(flow, takes_new_values=False)
        if pair.before.failure or self.analysis.own(pair, labels=labels, flow=flow) == UNAFFECTED:
            return False
        return not self._holds(pair.before, pair.before.sql, context)

    def _statement(
        self, pair: Pair, context: Context, places: list[Destination], *, labels: bool
    ) -> list[Edit]:
        before = pair.before
        try:
            edits = Recaster(before, self.target, None, labels=True).edits(
                Style(inner_labels=True), set()
            )
        except Unreadable as error:
            raise NotProven(f"it could not be parsed for patching: {error}") from error
        if not edits or not self._holds(before, apply_edits(before.sql, edits), context):
            raise NotProven(f"casting the column back to {self.target.column.type} is not enough")
        for edit in edits[:_MAX_CORRECTIONS]:
            fewer = [other for other in edits if other != edit]
            edits = fewer if self._holds(before, apply_edits(before.sql, fewer), context) else edits
        return edits

    def _holds(self, before: Resolution, sql: str, context: Context) -> bool:
        pair = Pair(context, before, resolve(self.analysis.after, sql, context))
        flow = OutputTarget(
            "client", takes_new_values=False
        )  # a cast back holds for the old values
        return self.analysis.own(pair, labels=True, flow=flow).effect == "unaffected"


def _with_patches(context: Context, patched: Mapping[str, str]) -> Context:
    return replace(context, prelude=tuple(patched.get(sql, sql) for sql in context.prelude))


def _in_file(edits: list[Edit], piece: Piece) -> Iterator[Edit]:
    placeholders = server_edits(piece.statement.text)
    for edit in edits:
        start, end = (original_offset(at, placeholders) for at in (edit.start, edit.end))
        if SQLC_EMBED.match(piece.statement.text, start):
            raise NotProven("spelling out `sqlc.embed` would change the code that sqlc generates")
        yield Edit(start, end, edit.text).shifted(piece.statement.start)


def _has_whole_rows(resolution: Resolution) -> bool:
    written = (n for n in walk(resolution.tree) if n.tag == "VAR" and n.number("location") >= 0)
    return any(variable.number("varattno") == 0 for variable in written)


def _set_to_default(tree: Node | None) -> Iterator[tuple[int, int]]:
    """Each relation and column that an UPDATE, a MERGE or an ON CONFLICT sets to DEFAULT."""
    for node, scope in trees.scoped(tree):
        updates = node.tag in ("QUERY", "MERGEACTION") and node.number("commandType") == 2
        for entry in node.items("targetList" if updates else "onConflictSet"):
            if entry.get("expr").tag == "SETTODEFAULT":
                written = scope[-1].items("rtable")[scope[-1].number("resultRelation") - 1]
                yield written.number("relid"), entry.number("resno")


def _record_fields(body: str) -> set[str | None]:
    tokens = tokenize(body)
    rows = (i for i, token in enumerate(tokens[:-2]) if token.key in ("new", "old"))
    return {tokens[index + 2].name for index in rows if tokens[index + 1].key == "."}
