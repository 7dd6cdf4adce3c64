"""Find the relations that an artifact reads and that neither evidence nor request accounts for."""

import re
from collections.abc import Iterator
from functools import cached_property

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.request import ReplaceRequest, Request
from rehearsal_pipeline.sql.code.expressions import name_parts
from rehearsal_pipeline.sql.queries.outline import Name, outline_script
from rehearsal_pipeline.sql.tokens import identifiers
from rehearsal_pipeline.stages.packet.jinja import STAND_IN
from rehearsal_pipeline.stages.packet.parsed import (
    SCRIPTS,
    ParsedArtifacts,
    ParsedFile,
    entries,
    rendered,
)


def unknown_relations(request: Request, parsed: ParsedArtifacts) -> Iterator[Message]:
    known = _KnownRelations(request, parsed)
    for file in parsed.files:
        is_dbt = file.template or file.properties
        names = known.unknown_to_dbt(file) if is_dbt else known.unknown_to_postgres(file)
        for name in names:
            yield message("artifact_reads_relation", path=file.path, relation=name)


def _is_same(first: Name, second: Name) -> bool:
    """Compares only the parts that both names have, so `orders` is `shop.orders`."""
    return all(a == b for a, b in zip(reversed(first), reversed(second), strict=False))


class _KnownRelations:
    def __init__(self, request: Request, parsed: ParsedArtifacts) -> None:
        self.parsed = parsed
        self.is_contract = request.completes is not None
        table = parsed.evidence.table
        # Those that any artifact may read.
        self.own: list[Name] = [
            (table.schema_name, table.name),
            (table.schema_name, parsed.evidence.view_name),
        ]
        self.invariants: list[str] = []
        expand = request.completes.request if request.completes else request
        if isinstance(expand, ReplaceRequest):
            self.own.append(tuple(name_parts(expand.mapping.table, 2)))
            self.invariants = list(expand.invariants.values())

    def unknown_to_postgres(self, file: ParsedFile) -> Iterator[str]:
        # A contract creates consumers again, and a patch edits one. Other scripts contain none.
        has_consumers = self.is_contract or file.artifact not in SCRIPTS
        for statement in file.statements:
            for name in statement.relations:
                is_known = (
                    name[0].startswith("pg_")
                    or any(_is_same(name, own) for own in self.own)
                    or (has_consumers and any(_is_same(name, n) for n in self._read_by_consumers))
                    or (self.is_contract and self._reads_identity_sequence(statement.text))
                )
                if not is_known:
                    yield ".".join(name)

    @cached_property
    def _read_by_consumers(self) -> set[Name]:
        return {name for statement in self.parsed.users_statements for name in statement.relations}

    def _reads_identity_sequence(self, sql: str) -> bool:
        """The evidence says that a column is an identity, and not what its sequence is called."""
        evidence = self.parsed.evidence
        is_identity = any(c.identity for c in evidence.table.columns if c.name == evidence.column)
        return is_identity and {"last_value", "is_called"} <= identifiers(sql)

    def unknown_to_dbt(self, file: ParsedFile) -> Iterator[str]:
        """By name alone, since a profile chooses the schemas."""
        names = [name[-1] for statement in file.statements for name in statement.relations]
        if file.artifact == "dbt.patch":
            names += _declared_sources(file).values()
        if file.template:
            files = self.parsed.files
            models = {other.stem for other in files if other.template}
            sources = {source for other in files for source in _declared_sources(other)}
            names += [ref for ref in file.template.refs if ref not in models]
            names += [source[1] for source in file.template.sources if source not in sources]
        return (name for name in names if name != STAND_IN and not self._is_mentioned(name))

    def _is_mentioned(self, name: str) -> bool:
        if any(name.lower() == own[-1].lower() for own in self.own):
            return True
        return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", self._mentions, re.IGNORECASE))

    @cached_property
    def _mentions(self) -> str:
        """All the text of the request and the evidence in which a relation may be named."""
        evidence = self.parsed.evidence
        texts = [edit.before or "" for edit in self.parsed.dbt_edits]
        for sql in self.invariants:
            texts += [name[-1] for statement in outline_script(sql) for name in statement.relations]
        for consumer in evidence.consumers:
            texts += [consumer.id, consumer.name, consumer.definition, *consumer.reads]
        if evidence.dataset:
            texts += [evidence.dataset.urn, *evidence.dataset.siblings]
        return "\n".join(texts)


def _declared_sources(file: ParsedFile) -> dict[tuple[str, str], str]:
    """Each table of each dbt source, with the relation that it stands for."""
    relations = {}
    for source in entries(file.properties, "sources"):
        for table in entries(source, "tables"):
            name = (rendered(source.get("name")), rendered(table.get("name")))
            relations[name] = rendered(table.get("identifier", table.get("name")))
    return relations
