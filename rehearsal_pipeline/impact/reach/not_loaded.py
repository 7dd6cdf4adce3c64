"""What the sandbox could not load, and whether that touches the change."""

import re
from dataclasses import dataclass, field

from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Consumer, Gap
from rehearsal_pipeline.model.snapshot import Omission
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.sqlstates import (
    INVALID_SCHEMA_NAME,
    UNDEFINED_COLUMN,
    UNDEFINED_FUNCTION,
    UNDEFINED_OBJECT,
    UNDEFINED_TABLE,
)
from rehearsal_pipeline.sql.tokens import identifiers, opening, scan, tokenize, words

_UNDEFINED = (
    UNDEFINED_TABLE,
    UNDEFINED_FUNCTION,
    UNDEFINED_OBJECT,
    INVALID_SCHEMA_NAME,
    UNDEFINED_COLUMN,
)
_CONSUMER_KINDS = {"function": "function", "procedure": "function", "view": "view"}
_HARMLESS_UNLESS_ON_COLUMN = frozenset({"comment", "index", "statistics", "sequence", "owner"})
_HEADLINE_ENDS = frozenset({"(", "as", "values", "select", "set", "on", "from"})
_MAX_REMARKS = 20


@dataclass
class NotLoaded:
    gaps: list[Gap] = field(default_factory=list)
    consumers: list[Consumer] = field(default_factory=list)
    remarks: list[Message] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    lacks_extension: bool = False

    def explain(self, failure: Failure) -> bool:
        """Whether the failure may come from the sandbox, and not from the source."""
        if failure.sqlstate not in _UNDEFINED:
            return False
        named = set(re.findall(r"[\w$]+", failure.message)) - {"function", "public"}
        from_extension = self.lacks_extension and failure.sqlstate != UNDEFINED_COLUMN
        return from_extension or bool(named & self.names)


def assess(omissions: list[Omission], reach: Reach) -> NotLoaded:
    not_loaded = NotLoaded()
    for omission in omissions:
        headline = _headline(omission.sql)
        not_loaded.lacks_extension |= omission.where == "extension"
        if omission.kind in ("skipped", "stand_in") and opening(omission.sql)[0] == "create":
            not_loaded.names.update(_name_parts(omission.sql)[-1:])
        text = message("statement_not_loaded", statement=headline, why=omission.reason)
        if _touches(omission, reach):
            not_loaded.gaps.append(Gap(severity="missing", code="not_loaded", text=text))
            not_loaded.consumers += _as_consumer(omission)
        else:
            not_loaded.remarks.append(message("at_place", place=omission.where, text=text))
    if (more := len(not_loaded.remarks) - _MAX_REMARKS) > 0:
        not_loaded.remarks[_MAX_REMARKS:] = [message("more_not_loaded", statements=more)]
    return not_loaded


def _touches(omission: Omission, reach: Reach) -> bool:
    if omission.kind in ("rows", "include"):
        return omission.kind == "include"
    target, keys = reach.target, set(opening(omission.sql, 9))
    if omission.kind == "stand_in":
        column = target.table.attribute(target.old)
        name = _name_parts(omission.sql)[-1:]
        if "collation" in keys:
            return bool(column and [column.collation] == name)
        return any([relation.name] == name for relation in target.family)
    mentioned = words(omission.sql)
    if keys & {"function", "procedure"}:  # the body is one string, which may quote others
        mentioned |= {w for t in scan(omission.sql) if t.kind == "string" for w in words(t.value)}
    if keys & _HARMLESS_UNLESS_ON_COLUMN and not keys & {"function", "trigger", "view"}:
        return "comment" not in keys and target.old in mentioned and reach.is_named_in(mentioned)
    return reach.is_named_in(mentioned) or bool(target.old in mentioned and "function" in keys)


def _headline(sql: str) -> str:
    """The opening words, which name the object and hold no value."""
    end = 0
    for count, token in enumerate(scan(sql)):
        stops = token.kind in ("string", "number") or token.key in _HEADLINE_ENDS
        if count > 10 or (count and stops):
            break
        end = token.end
    return " ".join(sql[:end].split())


def _name_parts(sql: str) -> list[str]:
    """The name that ends the headline, with its schema if it has one."""
    tokens = tokenize(_headline(sql))
    is_qualified = len(tokens) > 1 and tokens[-2].key == "."
    return [token.name for token in tokens[-3 if is_qualified else -1 :] if token.name]


def _as_consumer(omission: Omission) -> list[Consumer]:
    headline = _headline(omission.sql)
    kinds = [kind for word, kind in _CONSUMER_KINDS.items() if word in identifiers(headline)]
    if not kinds or opening(headline)[0] != "create" or "trigger" in opening(headline):
        return []
    name = ".".join(["public", *_name_parts(omission.sql)][-2:])
    fields = {"id": f"{kinds[0]}:{name}", "kind": kinds[0], "origin": "database", "name": name}
    return [Consumer.model_validate(fields)]
