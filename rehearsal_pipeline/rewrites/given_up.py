"""What a safe form gives up, against the script as written."""

from collections.abc import Iterator, Sequence

from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.safe_form import Step
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.tokens import words


def given_up(run: MigrationRun, steps: Sequence[Step], no_resume: list[int]) -> Iterator[Message]:
    work = [step for step in steps if step.kind != "setting"]
    texts = [words(each.sql) for step in work for each in step.statements if not each.is_teams]
    is_atomic = len(run.execution.transactions) == 1
    yield message("gives_up_atomicity", steps=len(work), was_atomic=is_atomic)
    if any({"not", "valid"} <= named or {"unique", "concurrently"} <= named for named in texts):
        yield message("gives_up_clean_failure")
    if any(step.kind == "batches" for step in work):
        yield message("gives_up_one_snapshot")
    if any(name.endswith("_rehearsal_in_bounds") for named in texts for name in named):
        yield message("gives_up_writes_at_bounds")
    repeated = []
    for number, step in enumerate(work, 1):
        writes = step.kind == "transaction" and any(is_query(s.sql) for s in step.statements)
        if writes and step.scans_first:
            yield message("keeps_rows_locked", step=number)
        if writes and not step.shows_in_catalog:
            no_resume = [*no_resume, number]
        if step.kind == "batches" and not step.done_when:
            repeated.append(number)
    if repeated and not no_resume:
        yield message("repeats_backfill", step=repeated[0])
    if no_resume:
        yield message("gives_up_resuming", step=min(no_resume))
