"""Make what the migration dropped or redefined."""

import re
from collections.abc import Iterable, Iterator

from rehearsal_pipeline.rewrites.undo.items import Item
from rehearsal_pipeline.rewrites.undo.refilling import add_column, add_parents, fill_table
from rehearsal_pipeline.rewrites.undo.work import Work

# Each stage is read again before the next, since a table comes with its defaults and checks.
HOLDERS = ("schema", "extension", "collation", "type", "sequence", "function", "procedure", "table")
_RULES = ("column", "default", "identity", "domain check", "check", "key", "index")
_LINKS = ("inheritance", "partition", "foreign key")
_READERS = ("view", "materialized view", "statistics", "trigger", "rule", "policy", "published")
# PostgreSQL prints `a IN ('x')` on a varchar in a way that it reads back as something else.
_IN_LIST = re.compile(
    r"""\(((?:(?:\w+|"(?:[^"]|"")+")\.?)+)\)::text (= ANY|<> ALL) """
    r"""\(\(ARRAY\[((?:'(?:[^']|'')*'::character varying(?:, )?)+)\]\)::text\[\]\)"""
)
# And so it does a BETWEEN that comes first in an AND.
_TERM = r"(?:[^()']|'[^']*'|\([^()']*\))+"
_BETWEEN = re.compile(rf"\(\(\(({_TERM}) >= ({_TERM})\) AND \(\1 <= ({_TERM})\)\) AND ")


def as_first_written(sql: str, item: Item) -> str:
    def in_list(found: re.Match[str]) -> str:
        return f"{found[1]} {'IN' if found[2] == '= ANY' else 'NOT IN'} ({found[3]})"

    if item.kind in ("function", "procedure"):
        return sql
    return _BETWEEN.sub(r"((\1 BETWEEN \2 AND \3) AND ", _IN_LIST.sub(in_list, sql))


def make_all(work: Work, items: Iterable[Item]) -> None:
    """What cannot be made yet is left for the next round."""
    order = (*HOLDERS, "", *_RULES, *_LINKS, *_READERS)

    def rank(item: Item) -> tuple[int, bool]:
        # A partition's index comes before its parent's, or PostgreSQL would name it.
        is_later = item.is_inherited != (item.kind in ("key", "index"))
        return order.index(item.kind if item.kind in order else ""), is_later

    waiting = sorted((item for item in items if item.kind != "label"), key=rank)
    while waiting:
        failed = [item for item in waiting if not _make(work, item)]
        if len(failed) == len(waiting):
            break
        waiting = failed


def _make(work: Work, item: Item) -> bool:
    if item.is_inherited and item.kind in ("column", "check") and item.key in work.items:
        return True  # it came with its parent's
    if item.kind == "column":
        is_made = work.all_or_nothing(lambda: add_column(work, item))
    elif item.kind == "foreign key":
        sql = item.create or ""
        is_made = work.all_or_nothing(lambda: add_parents(work, item) and work.attempt(sql))
    else:
        statements = [item.create] if item.create else _dumped(work, item)
        is_made = any(work.attempt(as_first_written(sql, item)) for sql in statements)
    if is_made:
        work.done.made.append(item)
    if is_made and item.kind == "table":
        fill_table(work, item)
    if is_made and item.kind == "text search configuration":
        start = f"ALTER TEXT SEARCH CONFIGURATION {item.identity}\n"
        return all(work.attempt(sql) for sql in work.goal.dump if sql.startswith(start))
    return is_made


def _dumped(work: Work, item: Item) -> Iterator[str]:
    """The statements of pg_dump that may be the one. Those of other overloads will be refused."""
    name = item.identity
    if item.kind in ("aggregate", "operator", "cast"):
        name = name.partition("(")[0]
    kind = "(TYPE|DOMAIN)" if item.kind == "type" else item.kind.upper()
    ending = r"(\s|\(|$)"
    start = re.compile(f"CREATE (UNLOGGED )?{kind} (IF NOT EXISTS )?{re.escape(name)}{ending}")
    return (sql for sql in work.goal.dump if start.match(sql))
