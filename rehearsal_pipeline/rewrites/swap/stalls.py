"""Find the changes of type that would stall, by running the script."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from rehearsal_pipeline.execution.watch import Watcher
from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.rewrites.running import confined, refusal, run_statements, run_whole
from rehearsal_pipeline.rewrites.swap.actions import RETYPE, actions, clears_the_way, taken_apart
from rehearsal_pipeline.rewrites.swap.item import Item
from rehearsal_pipeline.rewrites.swap.rechecks import with_later_checks
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.session import Session


@dataclass(frozen=True)
class Runner:
    session: Session
    schema: Schema  # before the script
    small: Container[str]

    def reads_much(self, statement: Statement) -> bool:
        """Runs it in the open transaction, and says whether it read a large table whole."""
        watcher, step = Watcher(self.session, self.schema), confined(statement)
        if step.sql and (failure := watcher.run(step)):
            raise refusal(statement, failure)
        scans = (oid for seen in watcher.observations for oid in seen.scans)
        return any(self.schema.relations[oid].qualified not in self.small for oid in scans)


def items_of(runner: Runner, steps: Sequence[Step]) -> list[Item]:
    items = []
    for step in steps:
        if step.kind != "transaction":
            run_whole(runner.session, step)
            items += [Item(step, each, each) for each in step.statements]
            continue
        runner.session.begin()
        for statement in step.statements:
            items += _items(runner, step, statement)
            run_statements(runner.session, [statement])
        if failure := runner.session.commit():
            raise refusal(step.statements[-1], failure)
    return items


def _items(runner: Runner, step: Step, statement: Statement) -> list[Item]:
    found = actions(statement.sql)
    with runner.session.scratch():
        if not (found and runner.reads_much(statement)):
            return [Item(step, statement, statement)]
    items = []
    with runner.session.scratch():
        for action, part in zip(found, taken_apart(statement), strict=True):
            item = Item(step, statement, part)
            if action.action == RETYPE and (len(found) == 1 or _stalls(runner, part)):
                lighter = with_later_checks(runner.session, part, runner.reads_much)
                item = replace(item, retype=action, without_swap=lighter)
            items.append(item)
            if clears_the_way(part.sql):
                run_statements(runner.session, [part])
    return items


def _stalls(runner: Runner, action: Statement) -> bool:
    """One that fails by itself works only with the others, and so is swapped with them."""
    with runner.session.scratch():
        if runner.session.run(action.sql).failure:
            return True
    with runner.session.scratch():
        return runner.reads_much(action)
