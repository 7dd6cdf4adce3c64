"""Tie a contract to the verified change that it completes."""

from contextlib import suppress

from rehearsal_pipeline.model.errors import InvalidInput, Refused, Tampered
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.request import (
    ContractRequest,
    ExpandChange,
    MigrationRequest,
    Request,
)
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace


class ChangeNotFound(InvalidInput):
    """No stored change, or more than one, fits what the contract describes."""


class ChangeNotVerified(Refused):
    """The change that a contract is to complete is not verified."""


def with_earlier(workspace: Workspace, request: Request) -> Request:
    """Fill in the stored change that a contract completes. Other requests are left as they are."""
    if not isinstance(request, ContractRequest) or request.completes:
        return request
    proof = _find(workspace, request)
    earlier = _verified_change(proof)
    assert proof.evidence
    return ContractRequest(
        operation="contract",
        schema_name=proof.evidence.table.schema_name,
        table=proof.evidence.table.name,
        column=proof.evidence.column,
        reverse=request.reverse,
        completes=earlier,
    )


def require_completed(workspace: Workspace, request: Request) -> None:
    """A stored contract only claims that its change was verified, so look at that change again."""
    claimed = request.completes
    if claimed and _verified_change(StoredChange(workspace, claimed.change).proof()) != claimed:
        raise Refused(f"{claimed.change} has another packet by now. Submit the contract again.")


def deployed_contract(workspace: Workspace, change: str) -> str | None:
    """The contract that has taken the table on from this change, if a receipt says so."""
    for other in StoredChange(workspace, change).on_same_tables():
        with suppress(Tampered):  # `verify` reports it
            proof = other.proof()
            earlier = proof.request.completes
            if earlier and earlier.change == change and proof.is_deployed:
                return other.change
    return None


def _find(workspace: Workspace, request: ContractRequest) -> Proof:
    if named := request.change:
        proof = StoredChange(workspace, workspace.store.find(named)).proof()
        if not _fits(proof, request):
            raise ChangeNotFound(
                f"{proof.change} is another change than the one described: {proof.request.title}."
            )
        return proof
    if not (request.table and request.column):
        raise InvalidInput("A contract needs `change`, or else `table` and `column`.")
    fitting = []
    for change in workspace.store.journal.changes():
        with suppress(Tampered):  # `verify` reports it
            proof = StoredChange(workspace, change).proof()
            is_demo = workspace.settings_for(change) is not workspace.settings
            if not (proof.request.completes or is_demo) and _fits(proof, request):
                fitting.append(proof)
    column = f"{request.relation}.{request.column}"
    if not fitting:
        raise ChangeNotFound(
            f"No change to {column} is stored here. A contract completes a verified one."
        )
    candidates = [proof for proof in fitting if proof.was_verified] or fitting
    if len(candidates) > 1:
        names = ", ".join(proof.change or "" for proof in candidates)
        raise ChangeNotFound(f"Several changes are about {column}. Name one in `change`: {names}.")
    return candidates[0]


def _fits(proof: Proof, contract: Request) -> bool:
    """Whether each name that the contract gives is that of the stored change."""
    request = proof.request
    if isinstance(request, MigrationRequest):  # it has no contract phase
        return False
    schema = proof.evidence.table.schema_name if proof.evidence else request.schema_name
    given = (contract.schema_name, contract.table, contract.column, contract.becomes)
    stored = (schema, request.table, request.column, request.becomes)
    return all(not part or part == other for part, other in zip(given, stored, strict=True))


def _verified_change(proof: Proof) -> ExpandChange:
    if proof.request.completes:
        raise InvalidInput(f"{proof.change} is itself a contract.")
    if not (proof.was_verified and proof.change and proof.packet and proof.evidence):
        raise ChangeNotVerified(
            f"A contract completes a verified change, and {proof.change} is "
            f"{proof.state.replace('_', ' ')}."
        )
    return ExpandChange(
        change=proof.change,
        packet=proof.packet.digest,
        request=proof.request,
        view_name=proof.evidence.view_name,
        new_name=proof.evidence.new_name,
        validation=proof.artifacts["validate.sql"],
    )
