"""Rewrite a script statement by statement, on a copy of the database that follows along."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from rehearsal_pipeline.execution.filled import Filled
from rehearsal_pipeline.execution.watch import BLOCKING, Observation, Watcher
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.forms import FORMS
from rehearsal_pipeline.rewrites.forms.backfill import in_batches
from rehearsal_pipeline.rewrites.forms.base import Piece, Replacement, Stalling
from rehearsal_pipeline.rewrites.forms.drop_index import dropped_concurrently
from rehearsal_pipeline.rewrites.forms.reindex import reindex
from rehearsal_pipeline.rewrites.forms.several_actions import one_by_one
from rehearsal_pipeline.rewrites.layout import Layout
from rehearsal_pipeline.rewrites.made import Made, made_by
from rehearsal_pipeline.rewrites.progress import facts_in
from rehearsal_pipeline.rewrites.running import confined, refusal, run_statements, run_whole
from rehearsal_pipeline.rewrites.safeguards import Safeguards, require_kept, safeguards_in
from rehearsal_pipeline.rewrites.splitting import Copies, require_numbered_at_once, to_go_first
from rehearsal_pipeline.rewrites.swap.actions import dropped_by
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.ddl import RowWrite, row_write
from rehearsal_pipeline.sql.tokens import opening, words

_DEFINING = ("alter", "drop", "comment", "grant", "revoke", "set", "reset")
_MAX_DEPTH = 6  # of one form that gives statements for another


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    unsolved: list[Message] = field(default_factory=list)  # statements that still stall, and why


def plan(session: Session, schema: Schema, steps: Sequence[Step], small: Container[str]) -> Plan:
    """`schema` is the session's, as it is now. Tables that are `small` stall nobody for long."""
    return _Planner(session, schema, small, steps).plan


class _Planner:
    def __init__(
        self, session: Session, schema: Schema, small: Container[str], steps: Sequence[Step]
    ) -> None:
        self.session, self.schema, self.small = session, schema, small
        self.plan, self.copies, self.filled = Plan(), Copies(), Filled()
        self.last: list[Step] = []  # a tool's record of the version, which says that all is done
        for number, step in enumerate(steps):
            self.rest = [each for later in steps[number + 1 :] for each in later.statements]
            rewritten = self._in_place_of(step)
            if any(not each.is_teams for new in rewritten for each in new.statements):
                self.copies.let_clients_write()
            self.plan.steps += rewritten
        self.plan.steps += self.last

    def _in_place_of(self, step: Step) -> list[Step]:
        if step.kind == "transaction":
            seen = self.watched(step.statements)
            if any(map(self.stalls, seen)) or any(map(self._is_apart, step.statements)):
                return _Transaction(self, step).steps
            step = replace(step, scans_first=any(each.scans for each in seen))
        elif step.kind == "alone" and "concurrently" not in words(step.statements[0].sql):
            [statement] = step.statements
            found = reindex(Stalling(statement, self.session, Made(), False, False, frozenset()))
            if found:
                [step] = (each.with_comments_of(statement) for each in found.after)
        for each in step.statements:
            self.copies.note(each)
        run_whole(self.session, step)
        return [step]

    def _is_apart(self, statement: Statement) -> bool:
        return confined(statement).sql is None or bool(self.dropping(statement, ()))

    def dropping(self, statement: Statement, later: Sequence[Statement]) -> list[Step]:
        """The steps that drop its indexes concurrently, unless their names are used again."""
        steps = dropped_concurrently(statement, self.session) if statement.is_teams else {}
        is_used = any(words(each.sql) & steps.keys() for each in (*later, *self.rest))
        return [] if is_used else list(steps.values())

    def watched(self, statements: Sequence[Statement]) -> list[Observation]:
        """In one transaction, which is rolled back."""
        watcher = Watcher(self.session, self.schema, self.filled)
        with self.session.scratch():
            for statement, step in ((each, confined(each)) for each in statements):
                if step.sql and (failure := watcher.run(step)):
                    raise refusal(statement, failure)
        return watcher.observations

    def reads_much(self, seen: Observation) -> bool:
        return any(self.schema.relations[oid].qualified not in self.small for oid in seen.scans)

    def stalls(self, seen: Observation) -> bool:
        is_on_table = any(self.schema.relations[oid].is_table for oid in seen.stalled)
        return is_on_table and self.reads_much(seen)


class _Transaction:
    """Each statement runs by itself here, so that the locks that are seen are its own."""

    def __init__(self, planner: _Planner, step: Step) -> None:
        self._planner, self._session = planner, planner.session
        self._layout = Layout()
        self._done: list[Statement] = []
        self._later = list(step.statements)
        self._tried: list[tuple[Statement, Replacement]] = []
        self._backfills: list[RowWrite] = []
        self._drops: list[Step] = []  # after the builds, which may replace them
        self._start = facts_in(self._session)  # of the open transaction
        self._between: list[Safeguards] = []
        safeguards = safeguards_in(self._session)
        while self._later:
            self._current, self._tried = self._later.pop(0), []
            if self._layout.has_to_wait(self._current):
                self._cut()
            planner.copies.note(self._current)
            self._add(self._current, 0)
        self._layout.commit()
        require_kept(safeguards, self._between, safeguards_in(self._session))
        self.steps = [*self._layout.steps, *self._drops]
        # The purpose and the undo of a step of ours stay with its first statement.
        self.steps = [
            replace(each, purpose=each.purpose or step.purpose, undo=each.undo or step.undo)
            if step.statements[0] in each.statements
            else each
            for each in self.steps
        ]

    def _add(self, piece: Piece, depth: int) -> None:
        if isinstance(piece, Step):
            self._cut()
            run_whole(self._session, piece)
            self._layout.add_step(piece)
            self._start = facts_in(self._session)
        elif confined(piece).part.role == "ignored" and opening(piece.sql)[0] != "comment":
            self._planner.last.append(Step("verbatim", (piece,)))
        elif confined(piece).sql is None:
            self._add(Step("verbatim", (piece,)), depth)
        elif drops := self._planner.dropping(piece, self._later):
            self._drops += [drops[0].with_comments_of(piece), *drops[1:]]
            run_statements(self._session, [piece])
        else:
            self._add_statement(piece, depth)

    def _add_statement(self, statement: Statement, depth: int) -> None:
        if self._layout.has_to_wait(statement):
            self._cut()
        is_lock = opening(statement.sql)[0] == "lock"  # which fails outside a transaction
        seen = next(iter(self._planner.watched([statement])), None)
        try:
            if seen and self._planner.reads_much(seen):
                self._rewrite(statement, seen, depth)
                return
        except NoSafeForm as error:
            line, why = statement.line, error.why
            self._planner.plan.unsolved.append(message("still_stalls", line=line, why=why))
        self._note_where_drops_start(statement)
        if not is_lock:
            run_statements(self._session, [statement])
        self._layout.add(statement)
        self._done.append(statement)

    def _note_where_drops_start(self, statement: Statement) -> None:
        open_ = self._layout.open
        if not dropped_by(statement.sql):
            self._layout.before_drops = None
        elif open_ and not dropped_by(open_[-1].sql):
            state = facts_in(self._session), safeguards_in(self._session)
            self._layout.before_drops = (len(open_), *state)

    def _commit_all_but_drops(self) -> bool:
        """A key that is replaced then stays until its successor is built."""
        if self._layout.before_drops is None:
            return False
        count, self._start, safeguards = self._layout.before_drops
        kept, drops = self._layout.open[:count], self._layout.open[count:]
        require_numbered_at_once(kept, [self._current, *self._later])
        self._planner.copies.let_clients_write()
        self._between.append(safeguards)
        self._layout.open = kept
        self._layout.commit()
        self._layout.open = drops
        return True

    def _rewrite(self, statement: Statement, seen: Observation, depth: int) -> None:
        with self._session.scratch():
            made = made_by(self._session, partial(run_statements, self._session, [statement]))
        changed = self._start ^ facts_in(self._session)
        given_up = frozenset(fact.name for fact in changed & self._start)
        stalling = Stalling(
            statement,
            self._session,
            made,
            bool(seen.rewrites),
            self._can_go_early(statement, {fact.name for fact in changed}, made),
            given_up,
            self._backfills,
            bool(self._layout.open) and all(dropped_by(each.sql) for each in self._layout.open),
        )
        for form in FORMS if depth < _MAX_DEPTH else ():
            # One that has not helped would not help a second time.
            if (replacement := form(stalling)) and (statement, replacement) not in self._tried:
                is_held_back = replacement.before and not stalling.can_go_early
                if is_held_back and self._commit_all_but_drops():
                    self._rewrite(statement, seen, depth)
                    return
                self._tried.append((statement, replacement))
                self._replace(stalling, replacement, depth + 1)
                return
        # Who reads a materialized view waits for its refresh in any case, which is no finding.
        locks = (
            m for oid, m in seen.locks.items() if self._planner.schema.relations[oid].kind != "m"
        )
        if any(mode in BLOCKING for modes in locks for mode in modes):
            raise NoSafeForm(message("no_form_known", statement=seen.step.part.headline))
        self._split(statement, depth)

    def _can_go_early(self, statement: Statement, changed: set[str], made: Made) -> bool:
        """Whether the open transaction only defines things, and none that it uses."""
        own = {index.name for index in made.indexes} | {each.name for each in made.constraints}
        columns = {name for constraint in made.constraints for name in constraint.columns}
        return (
            changed.isdisjoint((words(statement.sql) | columns) - own)
            and all(
                opening(each.sql)[0] in _DEFINING or opening(each.sql)[:2] == ["create", "table"]
                for each in self._layout.open
            )
            and not self._layout.waiting
        )

    def _replace(self, stalling: Stalling, replacement: Replacement, depth: int) -> None:
        before, instead = list(replacement.before), list(replacement.instead)
        after, original = list(replacement.after), stalling.statement
        if original not in instead:  # its comments go to the first of what replaces it
            if pieces := before or instead:
                pieces[0] = pieces[0].with_comments_of(original)
            else:
                after[0] = after[0].with_comments_of(original)
        layout = self._layout
        pending = self._start ^ facts_in(self._session)  # what the open transaction has changed
        if stalling.can_go_early:
            self._layout = Layout(layout.steps, is_early=True)
        for piece in before:
            self._add(piece, depth)
        if stalling.can_go_early:
            self._layout.commit()
            self._layout, self._start = layout, facts_in(self._session) ^ pending
        for piece in instead:
            self._add(piece, depth)
        for step in after:
            run_whole(self._session, step)
        self._layout.put_off(after, replacement.names)

    def _split(self, statement: Statement, depth: int) -> None:
        """It blocks nobody by itself, so it gets its own transaction, or one for each batch."""
        write = row_write(statement.sql)
        self._later = [piece for each in self._later for piece in self._actions_of(each)]
        for first in to_go_first(statement, write, self._done, self._later):
            self._later.remove(first)
            self._add(first, depth)
        step = in_batches(self._session, write, statement) if write else None
        if write and step:
            self._backfills.append(write)
        purpose = "This reads a whole table, so no lock of another statement is held meanwhile."
        self._add(step or Step("transaction", (statement,), purpose, scans_first=True), depth)

    def _actions_of(self, statement: Statement) -> list[Statement]:
        """One by one if it sets a default, which may have to go ahead of the rest."""
        stalling = Stalling(statement, self._session, Made(), False, False, frozenset())
        apart = one_by_one(stalling) if {"set", "default"} <= words(statement.sql) else None
        if apart is None:
            return [statement]
        first, *others = apart.instead
        return [p for p in (first.with_comments_of(statement), *others) if isinstance(p, Statement)]

    def _cut(self) -> None:
        self._planner.copies.let_clients_write()
        if self._layout.open and not self._layout.is_early:
            require_numbered_at_once(self._layout.open, [self._current, *self._later])
            self._between.append(safeguards_in(self._session))
        self._layout.commit()
        self._start = facts_in(self._session)
