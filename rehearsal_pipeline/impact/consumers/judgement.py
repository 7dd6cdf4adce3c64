"""What the judge of each kind of consumer works with, and what it gives."""

from dataclasses import dataclass

from rehearsal_pipeline.impact.reach.not_loaded import NotLoaded
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.impact.trials.arguments import Probes
from rehearsal_pipeline.impact.trials.compare import Observer
from rehearsal_pipeline.model.records.impact import Basis, StatementEffect, Use


@dataclass(frozen=True)
class JudgeContext:
    analysis: CallAnalysis
    probes: Probes
    before: Observer
    after: Observer
    not_loaded: NotLoaded
    # A whole migration may add rules for values. So every trial is run, and one that fails on
    # values of our own making only raises a doubt.
    is_whole_migration: bool = False


@dataclass(frozen=True)
class Judgement:
    """Of a consumer, or of one of its parts: a statement in a file, or an overload."""

    assessment: Assessment
    basis: Basis
    uses: frozenset[Use] = frozenset()
    statement: StatementEffect | None = None
