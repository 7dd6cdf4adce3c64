"""What can be said of a statement that fails in the sandbox before the change is made.

Mostly the sandbox lacks something: a schema, a caller's temporary table, a template's text. Such a
statement works where it runs, so only its words are left to show whether the change can reach it.
"""

import re
from itertools import pairwise

from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.code import dynamic
from rehearsal_pipeline.sql.names import spell
from rehearsal_pipeline.sql.queries import templates
from rehearsal_pipeline.sql.sqlstates import (
    ACTIVE_SQL_TRANSACTION,
    AMBIGUOUS_COLUMN,
    INVALID_CURSOR_NAME,
    OBJECT_NOT_IN_PREREQUISITE_STATE,
    SYNTAX_ERROR,
    UNDEFINED_COLUMN,
)
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.tokens import Token, identifiers, opening, scan, tokenize, words

ABOUT_A_COLUMN = (UNDEFINED_COLUMN, AMBIGUOUS_COLUMN)
# VACUUM and the like refuse our transaction, and a cursor may be opened elsewhere.
_OF_OUR_SESSION = (ACTIVE_SQL_TRANSACTION, OBJECT_NOT_IN_PREREQUISITE_STATE, INVALID_CURSOR_NAME)
_WRITING = frozenset({"insert", "update", "delete", "merge", "truncate"})
_BEFORE_STAR = frozenset({"select", "returning", "distinct", "all", ","})
_PLACEHOLDER_SIGNS = frozenset("@:#$&%?!~-")
_MARKED_NAME = re.compile(r"[{%$<]|\A__.*__\Z")
_ROWS_TO_COME = re.compile(rf"(?i)\bvalues\s+{dynamic.HOLE}\b")  # as execute_values takes them


def fails_in_production(failure: Failure, sql: str) -> bool:
    """Its tables were found and their columns are the source's, so the source refuses it too."""
    if failure.sqlstate not in ABOUT_A_COLUMN:
        return False
    if failure.nested or failure.position is None:
        return True
    # The name may be no column, but a placeholder in a form that we do not know.
    name = next(scan(sql, failure.position), None)
    if name is None or sql[failure.position - 1 : failure.position] in _PLACEHOLDER_SIGNS:
        return False
    stands_out = name.text.isupper() and any(t.name and t.text.islower() for t in scan(sql))
    return not (stands_out or _MARKED_NAME.search(name.name or ""))


def may_find_other_tables(sql: str, reach: Reach) -> bool:
    """A caller's temporary table, or a schema that we lack, may hide one that has no schema."""
    others = reach.schema.relation_names - {relation.name for relation in reach.target.family}
    pairs = pairwise(tokenize(sql))
    return any(token.name in others and previous.key != "." for previous, token in pairs)


def may_reach(sql: str, reach: Reach, failure: Failure | None = None) -> bool:
    text, target = templates.with_holes(sql), reach.target
    if dynamic.is_unknown(text):
        return True
    relations = [reach.schema.relations[oid] for oid in sorted(reach.read | reach.written)]
    if candidates := [r for r in relations if dynamic.may_aim_at(text, r.schema, r.name)]:
        # What follows a whole name need not be more of the name. It may begin with a space.
        if any(
            f"{r.name}{dynamic.HOLE}".lower() in text.replace('"', "").lower() for r in candidates
        ):
            return True
        text = dynamic.on_table(
            text, (target.table if target.table in candidates else candidates[0]).quoted
        )
    if not reach.reaches_query(text):
        return False
    named = words(text)
    sqlstate = failure.sqlstate if failure else None
    if named & target.names:
        return True
    if sqlstate in _OF_OUR_SESSION and "select" not in named:
        return False
    is_garbled = sqlstate == SYNTAX_ERROR and text == sql
    if is_garbled or not is_query(text) or dynamic.has_holes(_ROWS_TO_COME.sub("", text)):
        return True
    family = {relation.name for relation in target.family}
    if named & (reach.read_names - family) or not named & family:  # by way of other objects
        return True
    if named & _WRITING and _writing_may_matter(named, reach):
        return True
    if target.table.row_security and (reach.routines or reach.delta.lost_a_policy):
        return True
    return takes_whole_rows(text, family)


def _writing_may_matter(named: set[str], reach: Reach) -> bool:
    """Without naming the column, a write fills it by position or default, or sets something off."""
    target = reach.target
    if not target.only_renames and named & {"insert", "merge"}:
        return True
    if target.conversion and target.conversion.other_columns:
        return True
    return bool(reach.written) or any(map(reach.includes, reach.schema.triggers))


def hides_the_table(sql: str, reach: Reach) -> bool:
    """Whether a template that names nothing in reach may yet be filled in to use the column."""
    return templates.with_holes(sql) != sql and may_reach(sql, reach)


def may_see_another_column(sql: str, reach: Reach) -> bool:
    """Whether a column that dual-write adds to the table may show in it."""
    text, table = templates.with_holes(sql), reach.target.table
    if dynamic.may_aim_at(text, table.schema, table.name):
        text = dynamic.on_table(text, table.quoted)
    if table.name not in identifiers(text):
        return False
    return dynamic.has_holes(_ROWS_TO_COME.sub("", text)) or takes_whole_rows(text, {table.name})


def takes_whole_rows(sql: str, tables: set[str]) -> bool:
    """Whether it may use columns of these tables without naming them."""
    if "natural" in identifiers(sql) or "table" in opening(sql, len(sql)):
        return True
    tokens = tokenize(sql)
    keys = ["", *(token.key for token in tokens), "", ""]  # so token i has the key i + 1
    for index, token in enumerate(tokens):
        # After DISTINCT ON (...), a star follows a bracket, as a multiplication may.
        ends_item = keys[index + 2] in ("from", ",", "into") and keys[index] != "."
        if token.key == "*" and (keys[index] in _BEFORE_STAR or ends_item):
            return True
    starred = {t.name or "" for i, t in enumerate(tokens) if keys[i + 2 : i + 4] == [".", "*"]}
    alone = [i for i, token in enumerate(tokens) if token.name and keys[i + 2] != "."]
    names = [tokens[index].name for index in alone]
    for index in (index for index in alone if tokens[index].name in tables):
        at = index + 1 + (keys[index + 2] == "as")
        alias = _alias(tokens[at]) if at < len(tokens) else None
        if starred & {tokens[index].name, alias}:
            return True
        # Once is where it is declared. A second time, it may stand for the row.
        if names.count(tokens[index].name) > 1 or (alias and names.count(alias) > 1):
            return True
        if alias and keys[at + 2] == "(":  # it renames the columns by position
            return True
    return False


def uses_a_row_variable(sql: str, variables: set[str]) -> bool:
    """As a whole, and not just one of its fields."""
    keys = [token.name or token.text for token in tokenize(sql)] + ["", ""]
    return any(
        key in variables and (dot != "." or field == "*")
        for key, dot, field in zip(keys, keys[1:], keys[2:], strict=False)
    )


def _alias(token: Token) -> str | None:
    is_keyword = token.kind == "word" and spell(token.key) != token.key
    return None if is_keyword else token.name
