"""Prove that a restriction on a shadow column refuses nothing that the old columns accept."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from rehearsal_pipeline.impact.delta.delta import Delta, key_actions
from rehearsal_pipeline.impact.delta.implied import is_implied
from rehearsal_pipeline.impact.delta.restrictions import Restriction, unique_indexes
from rehearsal_pipeline.impact.migration.shadows import Shadows, checked_columns
from rehearsal_pipeline.sandbox.copies import copy_checks
from rehearsal_pipeline.sandbox.schema import Attribute, Constraint, Relation
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code.expressions import columns_in, is_cast_column, with_columns
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.tokens import identifiers

_INTEGERS = ("smallint", "integer", "bigint")
_SIZED = re.compile(r"(numeric|character varying|text)(?:\((\d+)(?:,(\d+))?\))?")
_OPTIONS = re.compile(r"MATCH FULL|DEFERRABLE|INITIALLY DEFERRED|RESTRICT|SET \w+ \(")


@dataclass(frozen=True)
class Twins:
    delta: Delta
    before: Session
    after: Session
    shadows_of: Callable[[Relation], Shadows]  # of a table after the migration

    def is_twin(self, restriction: Restriction) -> bool:
        table, shadows = restriction.after, self.shadows_of(restriction.after)
        if restriction.key:
            return self._is_twin_key(restriction, restriction.key)
        own = [column for column in restriction.columns if column.name in shadows]
        if not own:
            return False
        if self._proves_the_copy(restriction):
            return True
        sources = {c.name: source for c in own if (source := self._source(table, c))}
        if len(sources) < len(own):
            return False
        if restriction.required:
            return all(source.not_null for source in sources.values())
        is_wider = all(_only_widens(sources[column.name], column) for column in own)
        if restriction.kind == "check":
            return is_wider and self._is_twin_check(restriction, sources)
        is_plain = not restriction.predicate and all(
            table.attribute(key.strip('"')) for key in restriction.expressions
        )
        keeps_apart = is_plain and all(_keeps_apart(sources[c.name], c) for c in own)
        if not (is_wider or keeps_apart) or self.has_deferrable_key(restriction):
            return False

        def of_sources(sql: str) -> str:
            return with_columns(sql, lambda n: quote(sources[n].name if n in sources else n))

        on_old_columns = replace(
            restriction,
            expressions=tuple(map(of_sources, restriction.expressions)),
            predicate=restriction.predicate and of_sources(restriction.predicate),
        )
        return is_implied(on_old_columns, self.delta, self.before)

    def is_as_retyping_makes_it(self, restriction: Restriction) -> bool:
        """ALTER COLUMN … TYPE reads the old definition again, over the new types."""
        was, now = restriction.entry.before, restriction.entry.after
        if not (was and now) or restriction.key:
            return False
        if restriction.kind == "check":
            old = was.text.removeprefix("CHECK ").removesuffix(" NOT VALID")
            is_as_valid = was.text.endswith(" NOT VALID") == now.text.endswith(" NOT VALID")
            return is_as_valid and self._are_alike(restriction.after, old, *restriction.expressions)
        for index in unique_indexes(self.before, restriction.table):
            olds = [*index["keys"], index["predicate"] or "true"]
            news = [*restriction.expressions, restriction.predicate or "true"]
            is_as_strict = ("NULLS NOT" in was.text) == ("NULLS NOT" in now.text)
            if index["name"] == restriction.name and len(olds) == len(news) and is_as_strict:
                pairs = zip(olds, news, strict=True)
                return all(self._are_alike(restriction.after, *pair) for pair in pairs)
        return False

    def has_deferrable_key(self, restriction: Restriction) -> bool:
        """An index refuses at once what such a key on the old columns lets pass for a while."""
        shadows, table = self.shadows_of(restriction.after), restriction.table
        inputs = {n for c in restriction.columns for n in columns_in(shadows.get(c.name, "0"))}
        tables = self.delta.before.sharing_rows(table.oid)
        texts = (text for oid in tables for text in self.delta.before.constraints_on(oid).values())
        keys = (text for text in texts if "DEFERRABLE" in text and not text.startswith("FOREIGN"))
        return restriction.kind in ("unique", "exclusion") and any(
            inputs & identifiers(key) for key in keys
        )

    def _source(self, table: Relation, shadow: Attribute) -> Attribute | None:
        """The column of which it is a plain cast, if the migration leaves that as it is."""
        sql = self.shadows_of(table)[shadow.name]
        source = table.attribute(min(columns_in(sql))) if is_cast_column(sql) else None
        if not source or self.delta.column_before(table, source) != source:
            return None
        casts = (f"CAST({each} AS {shadow.type})" for each in (sql, quote(source.name)))
        return source if self._are_alike(table, *casts) else None

    def _proves_the_copy(self, restriction: Restriction) -> bool:
        table, shadows = restriction.after, self.shadows_of(restriction.after)
        for check in (c for c in copy_checks(table) if c.name == restriction.name):
            if (shadow := table.attribute(check.column)) and shadow.name in shadows:
                stored = f"CAST({shadows[shadow.name]} AS {shadow.type})"
                if self._are_alike(table, stored, check.value):
                    return True
                source = self._source(table, shadow)
                if source and _only_widens(source, shadow):
                    return self._are_alike(table, quote(source.name), check.value)
        return False

    def _is_twin_check(self, restriction: Restriction, sources: dict[str, Attribute]) -> bool:
        """Whether it is what a change of type would make of a check on the old columns."""
        table = restriction.after
        casts: dict[str, str] = {}
        for shadow in (column for column in table.attributes if column.name in sources):
            old = sources[shadow.name].name
            casts[shadow.name] = casts[old] = f"CAST({quote(old)} AS {shadow.type})"

        def widened(sql: str) -> str:
            return with_columns(sql, lambda name: casts.get(name, quote(name)))

        kept = (c for c in restriction.table.constraints if c in table.constraints)
        checks = (c.definition for c in kept if c.kind == "c" and c.definition.endswith(")"))
        return any(
            self._are_alike(table, widened(restriction.expressions[0]), widened(old))
            for old in (definition.removeprefix("CHECK ") for definition in checks)
        )

    def _is_twin_key(self, restriction: Restriction, key: Constraint) -> bool:
        table, parent = restriction.after, self.delta.after.relations.get(key.parent)
        if parent is None:
            return False
        links = set()
        for own, theirs in zip(
            table.numbered(key.columns), parent.numbered(key.parent_columns), strict=True
        ):
            # The row that is referred to may be an old one, so its copy has to be proven.
            is_shadow = theirs.name in self.shadows_of(parent)
            if is_shadow and theirs.name not in checked_columns(parent):
                return False
            was = self._source(table, own) if own.name in self.shadows_of(table) else own
            other = self._source(parent, theirs) if is_shadow else theirs
            if not (was and other):
                return False
            pairs = (was, own), (other, theirs)
            are_alike = (was.typed, own.typed) == (other.typed, theirs.typed)
            if not (
                all(_only_widens(*pair) for pair in pairs)
                or (are_alike and all(_keeps_apart(*pair) for pair in pairs))
            ):
                return False
            links.add((was.number, other.number))
        return any(
            links == set(zip(old.columns, old.parent_columns, strict=True))
            and (old.parent, _conduct(old)) == (key.parent, _conduct(key))
            for old in restriction.table.foreign_keys
            if old in table.constraints and not old.definition.endswith(("VALID", "ENFORCED"))
        )

    def _are_alike(self, table: Relation, first: str, second: str) -> bool:
        """Whether PostgreSQL reads two expressions over the table's row as the same."""
        columns = (f"NULL::{a.type} AS {quote(a.name)}" for a in table.attributes)
        query = f"SELECT {first}, {second} FROM (SELECT {', '.join(columns)} OFFSET 0) r"
        with self.after.scratch():
            rows = self.after.run(f"EXPLAIN (VERBOSE, FORMAT JSON) {query}").rows
        outputs = json.loads(rows[0][0] or "")[0]["Plan"]["Output"] if rows else []
        return len(outputs) == 2 and outputs[0] == outputs[1]


def _conduct(key: Constraint) -> tuple[dict[str, str], list[str]]:
    return key_actions(key), _OPTIONS.findall(key.definition)


def _only_widens(old: Attribute, new: Attribute) -> bool:
    """Every value is kept, and prints, compares and computes as it did."""
    if old.collate != new.collate:
        return False
    if old.type in _INTEGERS:
        return new.type in _INTEGERS[_INTEGERS.index(old.type) :]
    was, now = _SIZED.fullmatch(old.type), _SIZED.fullmatch(new.type)
    if not (was and now) or (was[1] == "numeric") != (now[1] == "numeric"):
        return old.type == new.type
    return not now[2] or bool(was[2] and int(was[2]) <= int(now[2]) and was[3] == now[3])


def _keeps_apart(old: Attribute, new: Attribute) -> bool:
    """Two values that differ still do, if the conversion does not fail."""
    if old.type in _INTEGERS and (new.type in _INTEGERS or new.type.startswith("numeric")):
        return "-" not in new.type
    is_text = new.typed in ("text", "character varying")
    return _only_widens(old, new) or (is_text and old.type in (*_INTEGERS, "uuid"))
