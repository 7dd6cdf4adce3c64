"""Find the relations that an artifact reads and that neither evidence nor request accounts for."""

import re
from collections.abc import Iterator
from functools import cached_property

from rehearsal_pipeline.model.records.request import ReplaceRequest, Request
from rehearsal_pipeline.sql.code.expressions import name_parts
from rehearsal_pipeline.sql.queries.outline import Name, outline_script
from rehearsal_pipeline.sql.tokens import identifiers
from rehearsal_pipeline.stages.packet.jinja import STAND_IN
from rehearsal_pipeline.stages.packet.parsed import SCRIPTS, Contents, File, entries, rendered


def unknown_relations(request: Request, contents: Contents) -> Iterator[str]:
    known = _Known(request, contents)
    for file in contents.files:
        is_dbt = file.template or file.properties
        names = known.unknown_to_dbt(file) if is_dbt else known.unknown_to_postgres(file)
        yield from (f"{file.path} reads {name}" for name in names)


def _same(first: Name, second: Name) -> bool:
    """As far as both are qualified."""
    return all(a == b for a, b in zip(reversed(first), reversed(second), strict=False))


class _Known:
    def __init__(self, request: Request, contents: Contents) -> None:
        self.contents, self.is_contract = contents, request.completes is not None
        self.request = request.completes.request if request.completes else request
        table, view = contents.evidence.table, contents.evidence.view_name
        self.own: list[Name] = [(table.schema_name, table.name), (table.schema_name, view)]
        self.invariants: dict[str, str] = {}
        if isinstance(self.request, ReplaceRequest):
            self.own.append(tuple(name_parts(self.request.mapping.table, 2)))
            self.invariants = self.request.invariants

    def unknown_to_postgres(self, file: File) -> Iterator[str]:
        # A contract makes consumers again, and a patch holds one. Other scripts need none.
        holds_consumers = self.is_contract or file.artifact not in SCRIPTS
        for statement in file.statements:
            for name in statement.relations:
                if not (
                    name[0].startswith("pg_")
                    or any(_same(name, own) for own in self.own)
                    or (holds_consumers and any(_same(name, read) for read in self._consumed))
                    or (self.is_contract and self._reads_counter(statement.text))
                ):
                    yield ".".join(name)

    @cached_property
    def _consumed(self) -> set[Name]:
        return {name for found in self.contents.known_statements for name in found.relations}

    def _reads_counter(self, sql: str) -> bool:
        """The evidence says that a column is an identity, and not what its sequence is called."""
        evidence = self.contents.evidence
        is_identity = any(c.identity for c in evidence.table.columns if c.name == evidence.column)
        return is_identity and {"last_value", "is_called"} <= identifiers(sql)

    def unknown_to_dbt(self, file: File) -> Iterator[str]:
        """By name alone, since a profile chooses the schemas."""
        names = [name[-1] for statement in file.statements for name in statement.relations]
        if file.artifact == "dbt.patch":
            names += _declared(file).values()
        if file.template:
            files = self.contents.files
            added = {other.stem for other in files if other.template}
            sources = {source for other in files for source in _declared(other)}
            names += [ref for ref in file.template.refs if ref not in added]
            names += [source[1] for source in file.template.sources if source not in sources]
        return (name for name in names if name != STAND_IN and not self._is_mentioned(name))

    @cached_property
    def _in_invariants(self) -> list[Name]:
        invariants = self.invariants.values()
        return [name for sql in invariants for s in outline_script(sql) for name in s.relations]

    def _is_mentioned(self, name: str) -> bool:
        if any(name.lower() == own[-1].lower() for own in self.own):
            return True
        return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", self._mentions, re.IGNORECASE))

    @cached_property
    def _mentions(self) -> str:
        evidence, texts = self.contents.evidence, [name[-1] for name in self._in_invariants]
        texts += [
            text for c in evidence.consumers for text in (c.id, c.name, c.definition, *c.reads)
        ]
        texts += [edit.before or "" for edit in self.contents.edits]
        texts += [evidence.dataset.urn, *evidence.dataset.siblings] if evidence.dataset else []
        return "\n".join(texts)


def _declared(file: File) -> dict[tuple[str, str], str]:
    """Each table of each source, with the relation that it stands for."""
    return {
        (rendered(source.get("name")), rendered(table.get("name"))): rendered(
            table.get("identifier", table.get("name"))
        )
        for source in entries(file.properties, "sources")
        for table in entries(source, "tables")
    }
