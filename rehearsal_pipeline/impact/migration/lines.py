"""Find the statement of a migration that is behind an entry of its Delta."""

from collections.abc import Iterable, Set
from dataclasses import dataclass

from rehearsal_pipeline.impact.delta.entries import Entry, name_in
from rehearsal_pipeline.sql.files.migration_file import Part, with_inner_statements
from rehearsal_pipeline.sql.tokens import line_at, literals, opening, scan, tokenize, words

_NAMED_PARTS = ("column", "constraint", "index", "trigger", "rule", "policy", "label", "grants")
_VERBS = {"added": ("add", "create", "grant"), "dropped": ("drop", "revoke", "detach")}
_ONLY_USING = ("comment", "select", "insert", "update", "delete", "lock", "analyze", "set")
_ROUTINES = {"function", "procedure", "aggregate", "routine"}


@dataclass(frozen=True)
class _Statement:
    part: Part
    named: set[str]  # its words, also those in strings, and its literals
    schemas: dict[str, set[str]]  # for each name that it never leaves unqualified
    only_uses: bool

    @classmethod
    def of(cls, part: Part) -> "_Statement":
        schemas: dict[str, set[str]] = {}
        for sql in with_inner_statements(part.sql):
            tokens = tokenize(sql)
            for place, token in enumerate(tokens):
                is_qualified = place > 1 and tokens[place - 1].key == "."
                if token.name:
                    schema = tokens[place - 2].name if is_qualified else None
                    schemas.setdefault(token.name, set()).add(schema or "")
        named = words(part.sql) | set(literals(part.sql))
        qualified = {name: found for name, found in schemas.items() if "" not in found}
        return cls(part, named, qualified, opening(part.sql)[0] in _ONLY_USING)

    def names_object(self, entry: Entry) -> bool:
        """As opposed to one of the same name in another schema."""
        for side in filter(None, (entry.old, entry.new)):
            path = [t.name for t in tokenize(side.key.partition("(")[0]) if t.name]
            name, schema = path[-1], path[-2] if "." in side.key else None
            if name in self.named and (not schema or schema in self.schemas.get(name, {schema})):
                return True
        return False

    def names_part(self, entry: Entry) -> bool:
        """An index goes by its own name, and any other part along with its object's."""
        if self.named.isdisjoint(part_names(entry)):
            return False
        return self.names_object(entry) or (entry.kind == "index" and "index" in self.named)


class Lines:
    def __init__(self, parts: Iterable[Part]) -> None:
        self._statements = [_Statement.of(part) for part in parts if part.role == "statement"]
        self._found: dict[int, tuple[Entry, int | None]] = {}  # by the entry's id

    def of(self, entry: Entry) -> int | None:
        """The statement that names the most of it. What goes along unnamed gets its table's."""
        if id(entry) not in self._found:
            self._found[id(entry)] = entry, self._best(entry)
        return self._found[id(entry)][1]

    def _best(self, entry: Entry) -> int | None:
        parts = part_names(entry)
        names = parts | object_names(entry)
        verbs: tuple[str, ...] = _VERBS.get(entry.change, ("rename", "alter", "replace"))
        if entry.kind == "column" and entry.change == "altered":
            verbs = _words_that_alter(entry)

        def fit(statement: _Statement) -> tuple[bool, ...]:
            return (
                statement.only_uses == (entry.kind == "comment"),
                statement.names_part(entry),
                statement.names_object(entry),
                not statement.named.isdisjoint(parts),
                not statement.named.isdisjoint(verbs),
                entry.kind != "column" or "constraint" not in statement.named,
                entry.kind == "index" and "index" in statement.named,  # one that has no name
            )

        naming = (statement for statement in self._statements if statement.named & names)
        if best := max(naming, key=fit, default=None):
            return _line_in(best.part, parts)
        return self.naming("cascade") or self.naming("execute") or self.naming("call")

    def naming(self, *names: str) -> int | None:
        return next((s.part.line for s in self._statements if s.named >= set(names)), None)

    def is_named(self, entry: Entry) -> bool:
        """Whether the script asks for it, as opposed to taking it along with something else."""
        asking = (statement for statement in self._statements if not statement.only_uses)
        if part_names(entry):
            kind = {entry.kind} if entry.kind in ("trigger", "rule", "policy") else set()
            return any(each.names_part(entry) and kind <= each.named for each in asking)
        is_routine = entry.object.type in _ROUTINES
        return any(
            s.names_object(entry) and (s.named & _ROUTINES or not is_routine) for s in asking
        )


def _words_that_alter(column: Entry) -> tuple[str, ...]:
    was, now = (part.text if part else "" for part in (column.before, column.after))
    if was.partition(" ")[0] != now.partition(" ")[0]:
        return ("type",)
    if ("NOT NULL" in was) != ("NOT NULL" in now):
        return ("null",)
    return ("default", "type", "identity")


def object_names(entry: Entry) -> set[str]:
    sides = (side for side in (entry.old, entry.new) if side)
    return {name_in(f"the {side.key.partition('(')[0]}") for side in sides}


def part_names(entry: Entry) -> set[str]:
    if entry.kind not in _NAMED_PARTS:
        return set()
    return {name_in(entry.label), name_in(entry.new_label)} - {""}


def _line_in(part: Part, names: Set[str]) -> int:
    """An ALTER TABLE may have an action on each line."""
    named = (token.start for token in scan(part.sql) if token.name in names)
    offset = next(named, 0) if part.actions[1:] else 0
    return part.line + line_at(part.sql, offset) - 1
