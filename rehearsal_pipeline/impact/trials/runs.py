"""Is a consumer the same in two databases? The one loop that runs its trials to find out.

Judging a change, proving a patch and rehearsing a migration all ask through `run_trials`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

from rehearsal_pipeline.impact.trials.arguments import Trial
from rehearsal_pipeline.impact.trials.compare import Comparison, Observer, compare


@dataclass
class TrialRuns:
    comparisons: list[Comparison] = field(default_factory=list)

    @property
    def outcomes(self) -> set[str]:
        return {comparison.outcome for comparison in self.comparisons}

    @property
    def difference(self) -> Comparison | None:
        """The last run that showed one. That is a failure, if any run broke."""
        return next((run for run in reversed(self.comparisons) if run.differs), None)

    @property
    def matched(self) -> bool:
        """Whether a run showed or wrote rows, and the same ones on both sides."""
        return "same" in self.outcomes


def run_trials(
    before: Observer,
    after: Observer,
    trials: Iterable[Trial],
    *,
    limit: int | None = None,
    stop_at_match: bool = False,
    look_for_failure: bool = False,
    ignore_earlier_failures: bool = False,
) -> TrialRuns:
    """Run each trial on both sides, until one differs or is abandoned.

    `look_for_failure`: go on past a difference, until a trial breaks.
    `ignore_earlier_failures`: a trial that failed before, and now works or fails in another way,
    shows nothing.
    """
    runs = TrialRuns()
    for trial in islice(trials, limit):
        run = compare(before, after, *trial)
        if ignore_earlier_failures and run.changes_a_failure:
            run = Comparison("vacuous")
        has_our_values = bool(trial[0].values) or trial[0].has_our_arguments
        runs.comparisons.append(replace(run, has_our_values=has_our_values))
        if (
            run.outcome in ("abandoned", "breaks")
            or (run.outcome == "differs" and not look_for_failure)
            or (run.outcome == "same" and stop_at_match)
        ):
            break
    return runs
