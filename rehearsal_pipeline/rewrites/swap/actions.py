"""What a statement near a change of type does, as far as its place in a swap depends on that."""

from collections.abc import Sequence

from rehearsal_pipeline.model.safe_form import Statement
from rehearsal_pipeline.sql.files.alter import Alteration, actions_of
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.syntax import try_parse
from rehearsal_pipeline.sql.tokens import identifiers, opening, split_at, tokenize

RETYPE = "AT_AlterColumnType"
_READERS = ("view", "materialized", "policy", "statistics")
_DEPENDENTS = (*_READERS, "trigger", "rule", "index", "function", "sequence")
_CLEARING = ("AT_DropConstraint", "AT_DropNotNull", "AT_DropIdentity", "AT_DropColumn")
_DEFINING = ("create", "alter", "drop", "comment", "grant", "revoke")


def actions(sql: str) -> list[Alteration]:
    return actions_of(sql, try_parse(sql)) if opening(sql)[:2] == ["alter", "table"] else []


def taken_apart(statement: Statement) -> list[Statement]:
    found = actions(statement.sql)
    if len(found) < 2:
        return [statement]
    first, *others = (Statement(each.sql, statement.line) for each in found)
    return [first.with_comments_of(statement), *others]


def dropped_by(sql: str) -> list[frozenset[str]]:
    """The names that identify each thing that it clears out of the way. Empty for any other."""
    keys = opening(sql)
    if keys[0] == "drop" and keys[1] in _DEPENDENTS:
        tokens = [t for t in tokenize(sql) if t.key not in ("cascade", "restrict")]
        names = []
        for listed in split_at(tokens, ","):
            own = split_at(split_at(listed, "on")[0], "(")[0]
            names.append(frozenset({own[-1].name or ""}))
        return names
    found = actions(sql)
    if found and all(each.action in _CLEARING or _drops_default(each) for each in found):
        return [frozenset({each.table, each.column}) for each in found]
    return []


def _drops_default(action: Alteration) -> bool:
    return [token.key for token in tokenize(action.sql)[-2:]] == ["drop", "default"]


def clears_the_way(sql: str) -> bool:
    keys = opening(sql)
    return bool(dropped_by(sql)) or keys[0] == "lock" or keys[:2] == ["set", "constraints"]


def bears_on_writes(sql: str) -> bool:
    """Of a statement that clears the way: whether an UPDATE could go otherwise without it."""
    found = actions(sql)
    return opening(sql)[1] not in _READERS and not (found and all(map(_drops_default, found)))


def names_any(sql: str, dropped: Sequence[frozenset[str]]) -> bool:
    named = identifiers(sql)
    return any(names <= named for names in dropped)


def makes_again(sql: str, dropped: Sequence[frozenset[str]]) -> bool:
    """A view, a trigger, a constraint or the like, under a name that was dropped."""
    adds = any(each.action == "AT_AddConstraint" for each in actions(sql))
    return (adds or opening(sql)[0] == "create") and names_any(sql, dropped)


def prepares_a_type(sql: str) -> bool:
    """It makes what a conversion may need, or frees its name."""
    keys = opening(sql, 8)
    if keys[:2] == ["alter", "type"]:
        return "rename" in keys and keys[keys.index("rename") + 1] == "to"
    return keys[0] == "create" and keys[1] in ("type", "domain", "collation", "extension", "cast")


def function_made_by(sql: str) -> str | None:
    if not (opening(sql)[0] == "create" and "function" in opening(sql)):
        return None
    return split_at(tokenize(sql), "(")[0][-1].name


def changes_behaviour(sql: str, columns: set[str]) -> bool:
    """It replaces code, adds some that runs by itself, or sets a default of one of the columns."""
    keys = opening(sql)
    if keys[0] == "create":
        return keys[1] in ("or", "trigger", "constraint", "rule")
    return any(a.action == "AT_ColumnDefault" and a.column in columns for a in actions(sql))


def may_write(sql: str) -> bool:
    return is_query(sql) or opening(sql)[0] in ("do", "call", "copy", "truncate")


def only_defines(sql: str) -> bool:
    verb, kind, *_ = opening(sql)
    return verb in _DEFINING and (verb, kind) not in (("create", "table"), ("drop", "table"))
