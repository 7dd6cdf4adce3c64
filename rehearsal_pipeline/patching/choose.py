"""Attach to each affected consumer the patches that could be proven, or the reason for none."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Literal

from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment, ScriptFailed, naming
from rehearsal_pipeline.impact.resolve.trees import StandIn
from rehearsal_pipeline.impact.trials.compare import Observer
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.impact import AFFECTED, NOT_SAFE, Finding
from rehearsal_pipeline.model.records.plan import Patch
from rehearsal_pipeline.model.verdict import sentences
from rehearsal_pipeline.patching.casts import CastPatcher
from rehearsal_pipeline.patching.prove import Destination, NotProven, Patcher
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.names import quote, spell
from rehearsal_pipeline.sql.redaction.secrets import MASK
from rehearsal_pipeline.sql.tokens import words

log = logging.getLogger(__name__)

_NOT_ITS_TEXT = message("patch_fault_is_elsewhere")

Attempt = str | NotProven  # the patched text, or why there is none


@dataclass(frozen=True)
class PatchMethod:
    """How an operation's consumers are patched."""

    by: Literal["name", "cast", "view"]  # the last only moves them to the view
    # For patches that are merged before the contract: where they read, and the scripts that give
    # the database as it is then and afterwards.
    reads: Literal["view", "table"] | None = None
    early: tuple[str, ...] = ()
    late: tuple[str, ...] = ()


@dataclass
class Patches:
    by_consumer: dict[str, Patch] = field(default_factory=dict)
    run: set[str] = field(default_factory=set)  # those that gave the same rows, and gave some


def prove_patches(
    experiment: Experiment,
    databases: BeforeAndAfter,
    evidence: Evidence,
    patching: PatchMethod,
    findings: Mapping[str, Finding],
) -> Patches:
    patches = Patches()
    affected = [
        consumer
        for consumer in evidence.consumers
        if consumer.kind in ("query", "function")
        and consumer.id in findings
        and findings[consumer.id].effect in AFFECTED
    ]
    if not affected:
        return patches
    log.info("Patching and proving %d of them", len(affected))
    patcher_class = CastPatcher if patching.by == "cast" else Patcher
    patcher = patcher_class(databases.analysis, databases.probes, databases.before)
    prover = _PatchSetProver(experiment, patcher, evidence, findings)
    on_table: dict[str, Attempt] = {}
    if patching.by != "view":
        both = _both_columns(experiment, databases.before)
        on_table = prover.prove(affected, [(Destination(databases.after, None, both, both), True)])
    bodies = [
        text
        for c in affected
        if c.kind == "function" and isinstance(text := on_table.get(c.id), str)
    ]
    interim = _interim(prover, affected, patching, bodies) if patching.reads else {}
    for consumer in affected:
        attempts = on_table.get(consumer.id), interim.get(consumer.id)
        patches.by_consumer[consumer.id] = _patch_of(consumer, *attempts, patching, experiment)
        if any(isinstance(a, str) for a in attempts) and consumer.id not in patcher.not_run:
            patches.run.add(consumer.id)
    return patches


def _interim(
    prover: "_PatchSetProver", affected: list[Consumer], patching: PatchMethod, bodies: list[str]
) -> dict[str, Attempt]:
    """The patches for the time between the migration and its contract."""
    experiment, evidence = prover.experiment, prover.evidence
    try:
        early = experiment.shared_copy(*patching.early)
        late = experiment.shared_copy(*patching.late, *bodies)
        if patching.reads == "view":
            places = [
                (through_view(experiment, evidence, early), False),
                (through_view(experiment, evidence, late), True),
            ]
            return prover.prove(affected, places)
        places = [(Destination(late, interim=True), True)]
        places.append((Destination(early, None, _both_columns(experiment, early)), False))
        # While both columns exist, the last sync trigger overwrites what another sets.
        waits = [c for c in affected if patching.by == "name" and "RETURNS trigger" in c.definition]
        attempts = prover.prove([c for c in affected if c not in waits], places)
        return attempts | {c.id: NotProven(message("patch_is_trigger_function")) for c in waits}
    except ScriptFailed as error:
        why = message("patch_migration_fails", condition=error.failure.condition)
        return {consumer.id: NotProven(why) for consumer in affected}


def _both_columns(experiment: Experiment, observer: Observer) -> dict[int, StandIn]:
    """Where the new name is a second column, it stands for the first."""
    target = experiment.target
    query = "SELECT attnum FROM pg_catalog.pg_attribute WHERE attrelid = $1 AND attname = $2"
    rows = observer.session.execute(query, [str(target.table.oid), target.new])
    number = int(rows[0][0] or 0) if rows else target.column.number
    if number == target.column.number:
        return {}
    return {target.table.oid: StandIn(target.table.oid, {number: target.column.number})}


def _is_fixed(attempt: Attempt | None) -> bool:
    """A function whose own text is sound is fixed once what it calls is."""
    if isinstance(attempt, NotProven):
        return attempt.why == _NOT_ITS_TEXT
    return attempt is not None


def _patch_of(
    consumer: Consumer,
    table: Attempt | None,
    early: Attempt | None,
    patching: PatchMethod,
    experiment: Experiment,
) -> Patch:
    note = None
    if not (isinstance(table, str) or isinstance(early, str)):
        refusal = table or early
        note = message("no_patch", why=refusal.why if isinstance(refusal, NotProven) else None)
    elif isinstance(table, NotProven):
        note = message("patch_only_before_contract", why=table.why)
    elif isinstance(early, NotProven) and consumer.kind == "function":
        note = message("patch_applied_by_contract")
    elif isinstance(early, NotProven):
        note = message("patch_only_after_contract", why=early.why)
    elif patching.by == "cast":
        note = message("patch_casts_back", type=experiment.target.column.type)
    has_patch = isinstance(table, str) or isinstance(early, str)
    if has_patch and consumer.origin in ("catalog", "query_log") and "$1" in consumer.definition:
        note = sentences(*filter(None, (note, message("patch_has_parameters"))))
    return Patch(
        id=consumer.id,
        patched_sql=table if isinstance(table, str) else None,
        view_sql=early if isinstance(early, str) else None,
        note=note,
    )


def through_view(experiment: Experiment, evidence: Evidence, observer: Observer) -> Destination:
    table, view = experiment.target.table, (evidence.table.schema_name, evidence.view_name)
    oid = observer.session.value("SELECT pg_catalog.to_regclass($1)::oid", [quote(*view)])
    numbers = [attribute.number for attribute in table.attributes]
    numbers += [number for owner, number in experiment.target.columns if owner == table.oid]
    stand_in = StandIn(table.oid, dict(enumerate(numbers, 1)))
    return Destination(observer, spell(*view), {int(oid or 0): stand_in}, interim=True)


@contextmanager
def replaced(observer: Observer, definitions: list[str]) -> Iterator[None]:
    """Have these functions in place for a while."""
    with observer.session.scratch() if definitions else nullcontext():
        for statement in (s for text in definitions for s in script.split(text)):
            observer.session.attempt(statement.text)
        yield


class _PatchSetProver:
    """Proves the patches of many consumers together, since one may call another."""

    def __init__(
        self,
        experiment: Experiment,
        patcher: Patcher,
        evidence: Evidence,
        findings: Mapping[str, Finding],
    ) -> None:
        self.experiment = experiment
        self.patcher = patcher
        self.evidence = evidence
        self.findings = findings
        self._unfixed: set[str] | None = None  # functions that the rename would leave affected

    def prove(
        self, consumers: list[Consumer], places: list[tuple[Destination, bool]]
    ) -> dict[str, Attempt]:
        """Each place comes with whether the column is already renamed there."""
        destinations = [place for place, _ in places]
        results: dict[str, Attempt] = {}
        for consumer in consumers:
            with naming(consumer):
                try:
                    results[consumer.id] = self._patch(consumer, destinations)
                except NotProven as reason:
                    results[consumer.id] = reason
                except RecursionError:
                    results[consumer.id] = NotProven(message("patch_nested_too_deeply"))
        functions = [consumer for consumer in consumers if consumer.kind == "function"]
        while self._withdraw_one(functions, results, places):
            pass
        if self._unfixed is None:  # the patches against the table come first, and decide this
            self._unfixed = {
                name
                for name, finding in self.findings.items()
                if name.startswith("function:")
                and finding.effect in NOT_SAFE
                and not _is_fixed(results.get(name))
            }
        for consumer in consumers:
            needed = {
                f"function:{r.qualified}"
                for r in self.experiment.reach.used_by(consumer.definition)
            }
            waiting = sorted(needed & self._unfixed - {consumer.id})
            if waiting and isinstance(results[consumer.id], str):
                results[consumer.id] = NotProven(
                    message("patch_needs_function", function=waiting[0].removeprefix("function:"))
                )
        return results

    def _locked_out(self, consumer: Consumer) -> str | None:
        """A role that could run this on the table with its column grants, but not on the view."""
        table = self.evidence.table
        if not self.evidence.has_security_invoker:
            return None
        used = {column.name for column in table.columns} & words(consumer.definition)
        readable: dict[str, set[str | None]] = {}
        for grant in (grant for grant in table.grants if grant.privilege == "SELECT"):
            readable.setdefault(grant.role or "PUBLIC", set()).add(grant.column)
        partial = (role for role, held in readable.items() if None not in held and used <= held)
        return next(partial, None) if used else None

    def _patch(self, consumer: Consumer, places: list[Destination]) -> str:
        if consumer.dialect:
            raise NotProven(message("patch_in_other_dialect", dialect=consumer.dialect))
        if consumer.kind == "query":
            text = self.patcher.query(consumer, places)
        else:
            routines = self.experiment.reach.subjects[consumer.id].routines
            text = "".join(self.patcher.routine(routine, places) or "" for routine in routines)
        if not text:
            raise NotProven(_NOT_ITS_TEXT)
        if MASK in consumer.definition:
            raise NotProven(message("patch_has_password"))
        if places[0].view and (role := self._locked_out(consumer)):
            raise NotProven(message("patch_locks_role_out", role=role))
        return text

    def _withdraw_one(
        self,
        functions: list[Consumer],
        results: dict[str, Attempt],
        places: list[tuple[Destination, bool]],
    ) -> bool:
        """Withdraw the first function's patch that fails when run, and say whether there was one.

        Functions call one another, so they are run with all patches in place.
        """
        offered = {c.id: text for c in functions if isinstance(text := results[c.id], str)}
        with ExitStack() as stack:
            for place, _ in places:
                stack.enter_context(replaced(place.observer, list(offered.values())))
            for consumer in (c for c in functions if c.id in offered):
                try:
                    with naming(consumer):
                        self._run_function(consumer, places)
                except NotProven as reason:
                    results[consumer.id] = reason
                    return True
        return False

    def _run_function(self, consumer: Consumer, places: list[tuple[Destination, bool]]) -> None:
        for routine in self.experiment.reach.subjects[consumer.id].routines:
            for place, renamed in places:
                if not self.patcher.prove_routine(routine, place.observer, renamed=renamed):
                    self.patcher.not_run.add(consumer.id)
