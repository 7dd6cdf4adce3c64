"""Judge the user's own statement: what it stalls and destroys, and whether anyone was seen."""

from collections.abc import Iterator

from rehearsal_pipeline.model.hazards import (
    NO_APPLICATION,
    SHOWING_THE_APPLICATION,
    Acceptance,
    Hazard,
    Rule,
)
from rehearsal_pipeline.model.message import Message, count, message
from rehearsal_pipeline.model.proof import AsWritten, Proof
from rehearsal_pipeline.policy.decision import decide
from rehearsal_pipeline.sql.names import spell

_BLOCKS_WRITES = ("Share", "ShareRowExclusive", "Exclusive")


def as_written(proof: Proof, statement: str, refusal: str | None) -> AsWritten:
    """`refusal` is what PostgreSQL said to the statement, if it failed."""
    evidence, impact, packet = proof.evidence, proof.impact, proof.packet
    assert evidence and impact and packet
    refused = message("refused_with", condition=refusal) if refusal else None
    if evidence.values == "failing":  # the source's values refuse what the sandbox's let through
        refused = refused or message("value_not_convertible")
    hazards = tuple(
        Hazard(
            rule=rule,
            table=".".join(table),
            reason=reason,
            way_out=_way_out(rule, table),
            accepted=_acceptance(proof, rule, table),
        )
        for rule, table, reason in _hazards(proof)
    )
    return AsWritten(statement, refused, hazards, decide(evidence, impact, packet.plan, hazards))


def _acceptance(proof: Proof, rule: Rule, table: tuple[str, str]) -> Acceptance | None:
    """One for a table covers its partitions too."""
    assert proof.evidence
    names = [table]
    if ".".join(table) in proof.impact_notes.partitions:
        names.append((proof.evidence.table.schema_name, proof.evidence.table.name))
    covering = (a for a in proof.request.accepts if any(a.covers(rule, *name) for name in names))
    return next(covering, None)


def _hazards(proof: Proof) -> Iterator[tuple[Rule, tuple[str, str], Message | str]]:
    assert proof.evidence
    table, notes = proof.evidence.table, proof.evidence_notes
    own = (table.schema_name, table.name)
    if proof.request.operation == "drop_column":
        column = f"{table.qualified}.{proof.evidence.column}"
        reason = f"It deletes every value of {column}, and no rollback brings them back."
        yield "destroys_data", own, reason
    for read, rule in _stalls(proof).items():
        name = ".".join(read)
        rows = notes.row_estimates.get(name)
        size = "of unknown size" if rows is None else f"about {count(rows, 'row')}"
        waiting = "reads and writes wait" if rule == "stalls_reads" else "writes wait"
        yield rule, read, f"It goes through all of {name} ({size}) while its {waiting}."
    if not (notes.seen and notes.seen.statements):
        yield "no_application", own, NO_APPLICATION


def _stalls(proof: Proof) -> dict[tuple[str, str], Rule]:
    found: dict[tuple[str, str], Rule] = {}
    for observed in proof.impact_notes.locks:
        for table in observed.reads_whole:
            mode = observed.locks.get(".".join(table))
            if mode == "AccessExclusive":
                found[table] = "stalls_reads"
            elif mode in _BLOCKS_WRITES:
                found.setdefault(table, "stalls_writes")
    return found


def _way_out(rule: Rule, table: tuple[str, str]) -> Message | str:
    accept = f"`-- rehearsal: accept {rule} {spell(*table)} because REASON`"
    if rule == "no_application":
        return SHOWING_THE_APPLICATION
    if rule == "destroys_data":
        return f"Keep a backup of any that matter. Then say so in the migration: {accept}"
    return (
        "A request with `strategy: dual_write` fills a second column in batches instead. "
        f"Or, if the wait is bearable, say so in the migration: {accept}"
    )
