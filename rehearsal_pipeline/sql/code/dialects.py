"""Read SQL of another dialect, which the sandbox cannot run."""

import logging
import re
from collections.abc import Callable, Collection
from typing import Literal

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope

from rehearsal_pipeline.sql.nesting import is_too_deep_for_sqlglot

logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

Reading = Literal["names_column", "shows_all", "clear", "unclear"]
_DIALECTS = {"mssql": "tsql", "dbt": "postgres", "glue": "hive", "mariadb": "mysql"}


def read_foreign(sql: str, platform: str, table: str, old: str, new: str) -> Reading:
    """Whether the statement uses the column, as far as its text tells. Letter case is ignored."""
    if re.search(r"\{[{%#]", sql):  # a template can hide anything
        return "unclear"
    if is_too_deep_for_sqlglot(sql):  # it would overflow its stack, and end the process
        return "unclear"
    try:
        tree = sqlglot.parse_one(sql, dialect=_DIALECTS.get(platform, platform))
        return _read(tree, table.lower(), old.lower(), new.lower())
    except (sqlglot.errors.SqlglotError, ValueError, RecursionError):
        return "unclear"


def _read(tree: exp.Expr, table: str, old: str, new: str) -> Reading:
    aliases: set[str] = set()
    for scope in traverse_scope(tree):
        sources = scope.selected_sources.items()
        ours = {
            alias.lower()
            for alias, (_, source) in sources
            if isinstance(source, exp.Table) and source.name.lower() == table
        }
        aliases |= ours
        alone = bool(ours) and len(sources) == 1
        for column in scope.columns:
            if column.name.lower() == old and (
                column.table.lower() in ours or (alone and not column.table)
            ):
                return "names_column"
        if alone and scope.is_root and isinstance(tree, exp.Select) and tree.is_star:
            return "shows_all"
    names = {node.name.lower() for node in tree.find_all(exp.Identifier)}
    quoted = {
        w for node in tree.find_all(exp.Literal) for w in re.findall(r"\w+", node.name.lower())
    }
    stars = (star for star in tree.find_all(exp.Star) if not isinstance(star.parent, exp.Count))
    doubts = (
        not aliases,
        {old, new} & (names | quoted),
        any("*" in name for name in names),  # columns chosen by a pattern
        any(call.name.lower() == "columns" for call in tree.find_all(exp.Anonymous))
        or tree.find(exp.Columns),
        any(True for _ in stars),
        any(join.method for join in tree.find_all(exp.Join)),  # NATURAL
        any(column.name.lower() in aliases for column in tree.find_all(exp.Column)),  # a whole row
    )
    return "unclear" if any(doubts) else "clear"


def with_literals_replaced(
    sql: str, platform: str, kept: Collection[str], stand_in: Callable[[str], str]
) -> str | None:
    """The SQL with stand-ins for its literals, and no comments. None if it cannot be tokenized."""
    try:
        tokens = sqlglot.tokenize(sql, dialect=_DIALECTS.get(platform, platform))
    except (sqlglot.errors.SqlglotError, ValueError):
        return None
    parts, position = list[str](), 0
    for token in tokens:
        gap, text = sql[position : token.start], sql[token.start : token.end + 1]
        if token.token_type.name.endswith("STRING") and token.text not in kept:
            text = stand_in(token.text)
        elif token.token_type.name == "NUMBER" and token.text not in kept:
            text = "1"
        parts += [" " if gap.strip() else gap, text]
        position = token.end + 1
    return "".join(parts).strip()
