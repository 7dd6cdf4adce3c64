"""What can be said of a statement that fails in the sandbox before the change is made.

Mostly the sandbox lacks something: a schema, a caller's temporary table, a template's text. Such a
statement works where it runs, so only its words are left to show whether the change can reach it.
"""

from rehearsal_pipeline.impact.reach import Reach
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql import dynamic, templates
from rehearsal_pipeline.sql.names import spell
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.tokens import Token, identifiers, opening, tokenize, words

SYNTAX_ERROR = "42601"
ABOUT_A_COLUMN = ("42703", "42702")  # there is none of that name, or more than one
_WRITING = frozenset({"insert", "update", "delete", "merge", "truncate"})
_BEFORE_STAR = frozenset({"select", "returning", "distinct", "all", ",", "."})
_PLACEHOLDER_SIGNS = frozenset("@:#$&%?!~")


def fails_in_production(failure: Failure, sql: str) -> bool:
    """Its tables were found and their columns are the source's, so the source refuses it too."""
    if failure.sqlstate not in ABOUT_A_COLUMN:
        return False
    # In a form of placeholder that we do not know, the name is no column.
    at = failure.position if not failure.nested else None
    return not (at and sql[at - 1 : at] in _PLACEHOLDER_SIGNS)


def may_reach(sql: str, reach: Reach, failure: Failure | None = None) -> bool:
    text, target = templates.with_holes(sql), reach.target
    relations = [reach.schema.relations[oid] for oid in reach.read | reach.written]
    if dynamic.is_unknown(text):
        return True
    aimed = [r for r in relations if dynamic.may_aim_at(text, r.schema, r.name)]
    if aimed:
        text = dynamic.on_table(text, (target.table if target.table in aimed else aimed[0]).quoted)
    if not reach.reaches_query(text):
        return False
    found = words(text)
    is_garbled = failure and failure.sqlstate == SYNTAX_ERROR and text == sql
    if is_garbled or not is_query(text) or found & target.names or dynamic.has_holes(text):
        return True
    family = {relation.name for relation in target.family}
    if found & (reach.read_names - family) or not found & family:  # by way of other objects
        return True
    if found & _WRITING and (reach.routines or not target.only_renames):
        return True
    if target.table.row_security and (reach.routines or reach.gone.policed):
        return True
    return takes_whole_rows(text, family)


def hides_the_table(sql: str, reach: Reach) -> bool:
    """Whether a template that names nothing in reach may yet be filled in to use the column."""
    return templates.with_holes(sql) != sql and may_reach(sql, reach)


def takes_whole_rows(sql: str, tables: set[str]) -> bool:
    """Whether it may use columns of these tables without naming them."""
    if "natural" in identifiers(sql) or "table" in opening(sql, len(sql)):
        return True
    tokens = tokenize(sql)
    keys = ["", *(token.key for token in tokens), "", ""]  # so token i has the key i + 1
    for index, token in enumerate(tokens):
        # After DISTINCT ON (...), a star follows a bracket, as a multiplication may.
        ends_item = keys[index + 2] in ("from", ",", "into")
        if token.key == "*" and (keys[index] in _BEFORE_STAR or ends_item):
            return True
    alone = [i for i, token in enumerate(tokens) if token.name and keys[i + 2] != "."]
    names = [tokens[index].name for index in alone]
    for index in (index for index in alone if tokens[index].name in tables):
        at = index + 1 + (keys[index + 2] == "as")
        alias = _alias(tokens[at]) if at < len(tokens) else None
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
