"""The part of a script that one swap stands for, sorted by when each statement has to run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.swap import actions as does
from rehearsal_pipeline.rewrites.swap.item import Item
from rehearsal_pipeline.sql.files.ddl import row_write
from rehearsal_pipeline.sql.files.migration_file import headline
from rehearsal_pipeline.sql.tokens import identifiers, opening, words

_SHAPING = ("RENAME", "AT_AddColumn", does.RETYPE)


@dataclass
class Window:
    ahead: list[Statement] = field(default_factory=list)  # commits before the copy starts
    # The swap transaction, in this order.
    drops: list[Statement] = field(default_factory=list)
    retypes: list[Item] = field(default_factory=list)
    rest: list[Statement] = field(default_factory=list)

    @property
    def dropped(self) -> list[frozenset[str]]:
        return [names for each in self.drops for names in does.dropped_by(each.sql)]

    def add(self, item: Item, later: Sequence[Item]) -> None:
        """`later` has the window's changes of type that follow it."""
        sql = item.sql
        if item.retype:
            self.retypes.append(item)
        elif does.clears_the_way(sql) and not self._is_needed(sql, is_before_one=bool(later)):
            self.drops.append(item.statement)
        elif not self.retypes and does.may_write(sql):
            self._require_separable(sql, later)
            self.ahead.append(item.statement)
        elif later and self._goes_ahead(sql, later):
            self.ahead.append(item.statement)
        else:
            self.rest.append(item.statement)

    def _is_needed(self, sql: str, *, is_before_one: bool) -> bool:
        """Whether what it drops has to stay until the place where the script drops it."""
        dropped = does.dropped_by(sql)
        kinds = {each.action for each in does.actions(sql)}
        is_rebuilt = kinds == {"AT_DropConstraint"} or opening(sql)[1] == "index"
        if not (is_before_one or is_rebuilt):
            return True
        is_read = any(does.names_any(each.sql, dropped) for each in self.retypes)
        return ("AT_DropColumn" in kinds and is_read) or any(
            does.names_any(each.sql, dropped) or does.may_write(each.sql) for each in self.rest
        )

    def _goes_ahead(self, sql: str, later: Sequence[Item]) -> bool:
        if does.names_any(sql, self.dropped):
            return False
        if any(does.function_made_by(sql) in words(each.sql) for each in later):
            return True
        if not self.retypes:  # what is written for the new values must not meet the old ones
            columns = {each.retype.column for each in later if each.retype}
            return not does.changes_behaviour(sql, columns)
        # A name is freed for a new type, and not handed on to one that is in use already.
        return does.prepares_a_type(sql) and not any(
            opening(each.sql)[1] == "type" for each in self.rest
        )

    def _require_separable(self, sql: str, retypes: Sequence[Item]) -> None:
        """The write commits long before the swap, and before what is dropped for it."""
        named, write = words(sql), row_write(sql)
        is_of_retyped = any(each.retype and each.retype.table in named for each in retypes)
        if is_of_retyped and not (write and write.is_repeatable):
            raise NoSafeForm(message("swap_after_write", statement=headline(sql)))
        if self.rest or any(does.bears_on_writes(each.sql) for each in self.drops):
            raise NoSafeForm(message("swap_after_write", statement=headline(sql)))


def in_windows(items: list[Item]) -> Iterator[Step | Window]:
    """The script again, with a window in the place of each run of changes of type."""
    while (first := next((n for n, item in enumerate(items) if item.retype), None)) is not None:
        start, last = _start(items, first), _last_retype(items, first)
        end, window = _end(items, start, last), Window()
        for at in range(start, end):
            window.add(items[at], [each for each in items[at + 1 : end] if each.retype])
        left = [each.statement for each in items[end:] if each.step is items[end - 1].step]
        require_no_gap(window, left)
        yield from _as_written(items[:start])
        yield window
        items = items[end:]
    yield from _as_written(items)


def without_swaps(items: Sequence[Item]) -> Iterator[Step]:
    """The script again, where each change of type can do without one."""
    taken_apart = {id(item.written) for item in items if item.retype}
    return _as_written(
        [
            Item(item.step, each if id(item.written) in taken_apart else item.written, each)
            for item in items
            for each in item.without_swap or [item.statement]
        ]
    )


def require_no_gap(window: Window, later: Sequence[Statement]) -> None:
    """What the script drops and makes again in one transaction must never be missing."""
    missing = window.dropped
    for statement in later:
        missing = [names for names in missing if names not in does.dropped_by(statement.sql)]
        if does.makes_again(statement.sql, missing):
            raise NoSafeForm(message("swap_leaves_gap", statement=headline(statement.sql)))


def _as_written(items: Sequence[Item]) -> Iterator[Step]:
    for _, group in groupby(items, lambda item: id(item.step)):
        own, statements = list(group), []
        for _, parts in groupby(own, lambda item: id(item.written)):
            first, *others = parts
            is_whole = 1 + len(others) == len(does.taken_apart(first.written))
            statements += [first.written] if is_whole else [p.statement for p in (first, *others)]
        yield replace(own[0].step, statements=tuple(statements))


def _start(items: Sequence[Item], first: int) -> int:
    """That of its transaction, or of the earlier ones that only make way for it."""
    start = first
    while start:
        step = items[start - 1].step
        makes_way = step.kind == "transaction" and all(
            does.clears_the_way(each.sql) or does.prepares_a_type(each.sql)
            for each in step.statements
        )
        if not (makes_way or step is items[first].step):
            break
        start -= 1
    return start


def _last_retype(items: Sequence[Item], first: int) -> int:
    last = first
    for at in range(first + 1, len(items)):
        item = items[at]
        if item.step.kind != "transaction" or does.may_write(item.sql):
            break
        if item.retype:
            if _builds_on(item, items[first:at]):
                break
            last = at
    return last


def _builds_on(item: Item, earlier: Sequence[Item]) -> bool:
    """Whether it needs the table as these leave it, so that its copy cannot start before them."""
    assert item.retype
    named = {item.retype.column} | identifiers(item.retype.using or "")
    for at, other in enumerate(earlier):
        if other.written is item.written:
            continue
        found = does.actions(other.sql)
        for action in (each for each in found if each.table == item.retype.table):
            column = {action.column} if action.action == does.RETYPE else identifiers(action.sql)
            if action.action in _SHAPING and column & named:
                return True
        is_renaming = opening(other.sql)[1] == "table" and "rename" in identifiers(other.sql)
        if is_renaming and not found and item.retype.table in identifiers(other.sql):
            return True
        dropped = does.dropped_by(other.sql)
        if any(does.makes_again(each.sql, dropped) for each in earlier[:at]):
            return True
    return False


def _end(items: Sequence[Item], start: int, last: int) -> int:
    """That of its transaction, or of the later ones that finish what it has begun."""
    subjects = {each.retype.table for each in items[start : last + 1] if each.retype}
    for item in items[start : last + 1]:
        subjects.update(*does.dropped_by(item.sql))
        if does.prepares_a_type(item.sql):
            subjects |= identifiers(item.sql) - {"create", "alter", "type", "as", "to", "public"}
    end = last + 1
    while end < len(items) and not items[end].retype:
        step = items[end].step
        finishes = step.kind == "transaction" and all(
            does.only_defines(each.sql)
            and (words(each.sql) & subjects or opening(each.sql)[1] in ("sequence", "type"))
            for each in step.statements
        )
        if not (finishes or step is items[last].step):
            return end
        end += 1
    if end < len(items):  # another swap follows, and keeps what makes way for it
        writes = (at for at in range(last + 1, end) if does.may_write(items[at].sql))
        end = next(writes, end)
        while does.clears_the_way(items[end - 1].sql):
            end -= 1
    return end
