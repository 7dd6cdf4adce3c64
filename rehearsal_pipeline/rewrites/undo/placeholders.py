"""A value for the existing rows in a column that comes back, which its constraints accept."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.rewrites.undo.conversions import type_of
from rehearsal_pipeline.rewrites.undo.errors import NoUndo
from rehearsal_pipeline.rewrites.undo.items import Item
from rehearsal_pipeline.rewrites.undo.work import Work
from rehearsal_pipeline.rows.values import Values
from rehearsal_pipeline.sql.names import literal
from rehearsal_pipeline.sql.tokens import closing, identifiers, source_of, split_at, tokenize

COUNTER = "pg_temp.rehearsal_placeholder"
_NEXT = f"nextval('{COUNTER}')"
_SAMPLES = "(VALUES (1::int8), (2), (9999998), (9999999)) s(n)"  # of the counter
_CONSTANTS = {
    "S": ("", "unknown", "unknown@example.invalid"),
    "N": ("0", "1"),
    "B": ("false", "true"),
    "D": ("1970-01-01", "00:00"),
    "T": ("0",),
    "A": ("{}",),
    "U": ("{}", "00000000-0000-0000-0000-000000000000", ""),
}
_DISTINCT = {
    "S": ("'unknown-' || {}", "'unknown-' || {} || '@example.invalid'", "{}::text"),
    "N": ("{}",),
    "D": ("to_timestamp({})", "date '1970-01-01' + {}::integer"),
    "U": ("lpad(to_hex({}), 32, '0')::uuid", "int8send({})", "to_jsonb({})"),
}
_NEVER_REPEATING = {"nextval", "gen_random_uuid", "uuid_generate_v4", "uuidv4", "uuidv7"}
_TESTING_FOR_NULL = {"is", "coalesce", "case", "array", "row"}
_KEEPING_APART = {"lower", "upper", "btrim", "text", "(", ")", "::"}
_STRICT = {"length", "char_length", "lower", "upper", "btrim", "abs", "any", "all", "and", "or"}


def placeholder(work: Work, column: Item, empty: set[int]) -> str | None:
    """None stands for NULL. `empty` has the table's other columns that are NULL in every row."""
    attribute, rules = work.goal.attribute(column), list(work.goal.rules_on(column))
    checks = [rule for rule in rules if rule.kind == "check" and rule.expression]
    checks = [check for check in checks if not check.definition.endswith("NOT VALID")]
    is_unique = any(rule.kind == "identity" or _is_keyed_by(rule, column) for rule in rules)
    uniques = (rule for rule in rules if rule.is_unique and not _is_keyed_by_lost(work, rule))
    outside = [check for rule in uniques for check in _staying_outside(rule, column)]
    checks += outside
    refers = any(rule.kind == "foreign key" for rule in rules)

    def fits(value: str) -> bool:
        return all(_satisfies(work, column, value, check, empty) for check in checks)

    takes_null = not work.session.attempt(f"SELECT NULL::{type_of(column)}").failure
    nulls_differ = not any("NULLS NOT DISTINCT" in rule.definition for rule in rules)
    if takes_null and nulls_differ and not attribute.not_null and fits("NULL"):
        return None
    if refers:  # any parent that we picked would come to own every row
        raise NoUndo(message("undo_needs_a_parent", column=column.label))
    if outside and not attribute.not_null:  # a value in `deleted_at` would delete every row
        raise NoUndo(message("undo_has_no_placeholder", column=column.label))
    for value in _candidates(work, column, checks, is_unique=is_unique):
        if _is_a_value(work, column, value, is_unique=is_unique) and fits(value):
            if _NEXT in value and not any(COUNTER in sql for sql in work.done.statements):
                work.attempt(f"CREATE SEQUENCE {COUNTER}")
            return value
    raise NoUndo(message("undo_has_no_placeholder", column=column.label))


def _keys_and_filter(rule: Item) -> tuple[list[str], str]:
    """Of a key or an index: the text of each part, and of its WHERE."""
    text, tokens = rule.definition, tokenize(rule.definition)
    keys = [token.key for token in tokens]
    start = keys.index("(")
    parts = split_at(tokens[start + 1 : closing(tokens, start)], ",")
    where = source_of(text, tokens[keys.index("where") + 1 :]) if "where" in keys else ""
    return [source_of(text, part) for part in parts], where


def _is_keyed_by(rule: Item, column: Item) -> bool:
    """Whether rows pass it if each has NULL, or another value, in the column."""
    for part in _keys_and_filter(rule)[0] if rule.is_unique else ():
        others = {token.key for token in tokenize(part) if token.name != column.name}
        if column.name in identifiers(part) and ("(" not in others or others <= _KEEPING_APART):
            return True
    return False


def _is_keyed_by_lost(work: Work, rule: Item) -> bool:
    """Then what that column gets will keep the rows apart."""
    columns = (work.goal.column(rule.parent, number) for number in rule.columns if number > 0)
    return any(_is_keyed_by(rule, each) and not work.has_values(each) for each in columns)


def _staying_outside(rule: Item, column: Item) -> Iterator[Item]:
    """As a check. The column may be all that kept two rows apart, so none may be in the index."""
    parts, where = _keys_and_filter(rule)
    if column.name in identifiers(" ".join((*parts, where))):
        yield replace(rule, expression=f"({where or 'true'}) IS NOT TRUE")


def _candidates(work: Work, column: Item, checks: list[Item], *, is_unique: bool) -> Iterator[str]:
    attribute, schema = work.goal.attribute(column), work.goal.schema
    if attribute.default and (not is_unique or identifiers(attribute.default) & _NEVER_REPEATING):
        yield attribute.default
    of = schema.types[attribute.type_oid]
    if is_unique:
        yield from (form.format(_NEXT) for form in _DISTINCT.get(of.category, ()))
        return
    values = Values(work.session, schema)
    texts = [*_CONSTANTS.get(of.category, ()), *values.spelled(of, attribute.type, 1)]
    texts += values.near((check.expression for check in checks), 1)
    for text in texts:
        with work.session.scratch():
            stored = values.cast(text, attribute.type)
        if stored is not None:
            yield literal(text if of.category in "BD" else stored)


def _rows(column: Item, value: str) -> str:
    typed = f"({value.replace(_NEXT, 'n')})::{type_of(column)}"
    return f"(SELECT {typed} AS {column.identity} FROM {_SAMPLES}) r"


def _holds(work: Work, condition: str, column: Item, value: str) -> bool:
    return work.session.attempt(f"SELECT {condition} FROM {_rows(column, value)}").rows == [("t",)]


def _is_a_value(work: Work, column: Item, value: str, *, is_unique: bool) -> bool:
    counted = f"DISTINCT {column.identity}" if is_unique else column.identity
    # A cast would cut a text that is too long, and the counter is at its end.
    is_whole = _NEXT not in value or "@" not in value or f"max({column.identity}) LIKE '%.invalid'"
    return _holds(work, f"count({counted}) = count(*) AND {is_whole}", column, value)


def _satisfies(work: Work, column: Item, value: str, check: Item, empty: set[int]) -> bool:
    """Whatever the row has in its other columns."""
    table = work.goal.schema.relations[check.parent]
    others = [each for each in table.numbered(check.columns) if each.name != column.name]
    if not others:
        return _holds(work, f"bool_and(({check.expression}) IS NOT FALSE)", column, value)
    if value == "NULL" and _is_strict(check.expression):
        return True
    # The planner folds constants, and knows nothing of what a subquery gives.
    listed = [f"({value})::{type_of(column)} AS {column.identity}"]
    for other in others:
        is_null = check.parent == column.parent and other.number in empty
        unknown = f"NULL::{other.type}" if is_null else f"(SELECT NULL::{other.type})"
        listed.append(f"{unknown} AS {work.goal.column(table.oid, other.number).identity}")
    query = f"SELECT FROM (SELECT {', '.join(listed)}) r WHERE ({check.expression}) IS FALSE"
    plan = work.session.attempt(f"EXPLAIN {query}").rows
    return any((line or "").strip() == "One-Time Filter: false" for (line,) in plan)


def _is_strict(expression: str) -> bool:
    """Then a NULL in place of a value can make it unknown, but not false."""
    tokens = tokenize(expression)
    called = {a.name for a, b in pairwise(tokens) if a.name and b.key == "("}
    return called <= _STRICT and _TESTING_FOR_NULL.isdisjoint(token.key for token in tokens)
