"""What the release that wrote format 1 left in the evidence, and a later one would have masked."""

from collections.abc import Iterable
from dataclasses import dataclass

from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.snapshot import Snapshot
from rehearsal_pipeline.sql.redaction.secrets import without_secrets, yaml_without_secrets
from rehearsal_pipeline.sql.tokens import tokenize
from rehearsal_pipeline.store.journal import Entry
from rehearsal_pipeline.store.store import SNAPSHOT, Store


@dataclass(frozen=True)
class Unmasked:
    has_password: bool
    with_values: frozenset[str]  # the ids of the logged and recorded queries that have any

    def __bool__(self) -> bool:
        return self.has_password or bool(self.with_values)


def unmasked_in(store: Store, entries: Iterable[Entry]) -> Unmasked:
    has_password, with_values = False, set[str]()
    for entry in (e for e in entries if e.stage == Evidence.stage and store.is_in_format_1(e)):
        consumers = store.record(entry, Evidence).consumers
        snapshot = store.attachment(entry, SNAPSHOT, Snapshot)
        files = snapshot.dbt.files if snapshot.dbt else {}
        texts = [consumer.definition for consumer in consumers]
        texts += [step.sql for step in snapshot.steps] + [each.sql for each in snapshot.omissions]
        settings = (text for name, text in files.items() if name.endswith((".yml", ".yaml")))
        has_password |= any(without_secrets(text) != text for text in (*texts, *files.values()))
        has_password |= any(yaml_without_secrets(text) != text for text in settings)
        with_values.update(
            consumer.id
            for consumer in consumers
            if consumer.origin in ("catalog", "query_log")
            and any(token.kind in ("string", "number") for token in tokenize(consumer.definition))
        )
    return Unmasked(has_password, frozenset(with_values))
