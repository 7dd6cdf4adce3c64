"""Find the statement of a migration that is behind an entry of its Delta."""

from collections.abc import Iterable, Set

from rehearsal_pipeline.impact.delta.entries import Entry, name_in
from rehearsal_pipeline.sql.files.migration_file import Part
from rehearsal_pipeline.sql.tokens import line_at, literals, opening, scan, words

_NAMED_PARTS = ("column", "constraint", "index", "trigger", "rule", "policy", "label", "grants")
_VERBS = {"added": ("add", "create", "grant"), "dropped": ("drop", "revoke", "detach")}
_ONLY_USING = ("comment", "select", "insert", "update", "delete", "lock", "analyze", "set")


class Lines:
    def __init__(self, parts: Iterable[Part]) -> None:
        statements = (part for part in parts if part.role == "statement")
        self._statements = [(p, words(p.sql) | set(literals(p.sql))) for p in statements]

    def of(self, entry: Entry) -> int | None:
        """The statement that names the most of it. What goes along unnamed gets its table's."""
        objects, parts = object_names(entry), part_names(entry)
        verbs = _VERBS.get(entry.change, ("rename", "alter", "replace"))

        def fit(statement: tuple[Part, set[str]]) -> tuple[bool, ...]:
            part, named = statement
            return (
                bool(named & (objects | parts)),
                (opening(part.sql)[0] in _ONLY_USING) == (entry.kind == "comment"),
                bool(named & parts),
                bool(named & objects),
                not named.isdisjoint(verbs),
            )

        best = max(self._statements, key=fit, default=None)
        if best is None or not fit(best)[0]:
            return self.naming("cascade") or self.naming("execute")
        return _line_in(best[0], parts)

    def naming(self, *names: str) -> int | None:
        return next((part.line for part, named in self._statements if named >= set(names)), None)

    def is_named(self, entry: Entry) -> bool:
        """Whether the script asks for it, as opposed to taking it along with something else."""
        names = part_names(entry) or object_names(entry)
        return any(
            named & names and opening(part.sql)[0] not in _ONLY_USING
            for part, named in self._statements
        )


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
