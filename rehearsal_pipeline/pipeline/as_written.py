"""Judge the user's own statement: what it stalls and destroys, and whether anyone was seen."""

from collections.abc import Iterator

from rehearsal_pipeline.model.hazards import (
    NO_APPLICATION,
    SHOWING_THE_APPLICATION,
    Acceptance,
    Hazard,
    Rule,
)
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.proof import AsWritten, Proof
from rehearsal_pipeline.model.records.request import DropRequest
from rehearsal_pipeline.policy.decision import decide
from rehearsal_pipeline.policy.rules import NO_APPLICATION_RULE
from rehearsal_pipeline.sql.names import spell

TableName = tuple[str, str]  # the schema, and the table

_BLOCKS_WRITES = ("Share", "ShareRowExclusive", "Exclusive")


def as_written(proof: Proof, statement: str, refusal: str | None) -> AsWritten:
    """`refusal` is what PostgreSQL said to the statement, if it failed."""
    evidence, impact, packet = proof.evidence, proof.impact, proof.packet
    assert evidence and impact and packet
    refused = None
    if refusal:
        refused = message("refused_with", condition=refusal)
    elif evidence.values == "failing":  # the source's values refuse what the sandbox's let through
        refused = message("value_not_convertible")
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


def _acceptance(proof: Proof, rule: Rule, table: TableName) -> Acceptance | None:
    """The comment that accepts this hazard. One for a table covers its partitions too."""
    assert proof.evidence
    names = [table]
    if ".".join(table) in proof.impact_notes.partitions:
        names.append((proof.evidence.table.schema_name, proof.evidence.table.name))
    for acceptance in proof.request.accepts:
        if any(acceptance.covers(rule, *name) for name in names):
            return acceptance
    return None


def _hazards(proof: Proof) -> Iterator[tuple[Rule, TableName, Message]]:
    assert proof.evidence
    table, notes = proof.evidence.table, proof.evidence_notes
    changed = (table.schema_name, table.name)
    if isinstance(proof.request, DropRequest):
        column = f"{table.qualified}.{proof.evidence.column}"
        yield "destroys_data", changed, message("hazard_destroys_data", column=column)
    for scanned, rule in _stalls(proof).items():
        name = ".".join(scanned)
        # An estimate may stand in this message, since a hazard is in no digest.
        rows = notes.row_estimates.get(name)
        reason = message("hazard_stalls", table=name, rows=rows, reads_wait=rule == "stalls_reads")
        yield rule, scanned, reason
    if not (notes.seen and notes.seen.statements):
        yield NO_APPLICATION_RULE, changed, NO_APPLICATION


def _stalls(proof: Proof) -> dict[TableName, Rule]:
    """Each table that is read whole under a lock that makes others wait."""
    stalls: dict[TableName, Rule] = {}
    for statement in proof.impact_notes.locks:
        for table in statement.reads_whole:
            mode = statement.locks.get(".".join(table))
            if mode == "AccessExclusive":
                stalls[table] = "stalls_reads"
            elif mode in _BLOCKS_WRITES:
                stalls.setdefault(table, "stalls_writes")
    return stalls


def _way_out(rule: Rule, table: TableName) -> Message:
    if rule == NO_APPLICATION_RULE:
        return SHOWING_THE_APPLICATION
    if rule == "destroys_data":
        return message("way_out_of_data_loss", table=spell(*table))
    return message("way_out_of_stall", rule=rule, table=spell(*table))
