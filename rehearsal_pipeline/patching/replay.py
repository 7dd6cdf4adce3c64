"""Show that consumers, patched or not, behave under the migration as they did before."""

from collections.abc import Iterator
from dataclasses import replace

from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment, ScriptFailed, naming
from rehearsal_pipeline.impact.reach.branches import KnownFacts
from rehearsal_pipeline.impact.reach.names_as_data import exposure
from rehearsal_pipeline.impact.reach.outputs import flow_of_statement
from rehearsal_pipeline.impact.reach.subjects import Subject
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.normal_form import meaning
from rehearsal_pipeline.impact.resolve.resolution import Context, Pair
from rehearsal_pipeline.impact.resolve.unused_columns import unused_outputs
from rehearsal_pipeline.impact.static.queries import is_of_sqlc, pieces_of
from rehearsal_pipeline.impact.static.unresolved import may_see_another_column
from rehearsal_pipeline.impact.trials.arguments import Trial
from rehearsal_pipeline.impact.trials.runs import run_trials
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.plan import Plan
from rehearsal_pipeline.patching.choose import PatchMethod, replaced
from rehearsal_pipeline.patching.prove import NotProven, Patcher
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.tree import Node, walk

_TRIALS = 4


def disturbed(
    experiment: Experiment, databases: BeforeAndAfter, evidence: Evidence
) -> Iterator[tuple[Consumer, Message]]:
    """Each consumer that differs between the two databases, and how."""
    for consumer, subject in _runnable(experiment, evidence):
        with naming(consumer):
            if fault := next(_faults(databases, consumer, subject, evidence.new_name), None):
                yield consumer, fault


def widened(
    experiment: Experiment, databases: BeforeAndAfter, evidence: Evidence
) -> Iterator[Consumer]:
    """The queries whose client gets the second column as one more in its result."""
    for consumer, subject in _runnable(experiment, evidence):
        # sqlc has written the old columns in place of each star.
        if subject or (consumer.origin == "query_file" and is_of_sqlc(consumer.definition)):
            continue
        pairs = (pair for pair, _ in _exercises(databases, consumer, None) if pair)
        if any(_gains_result_column(pair, evidence.new_name) for pair in pairs):
            yield consumer


def taking_whole_rows(
    experiment: Experiment, databases: BeforeAndAfter, evidence: Evidence
) -> Iterator[Consumer]:
    """Those that a second column may reach inside a row, on data or a path that no run had."""
    gained = replace(experiment.target, old=evidence.new_name, new=evidence.new_name)
    for consumer, subject in _runnable(experiment, evidence):
        with naming(consumer):
            pairs = [pair for pair, _ in _exercises(databases, consumer, subject) if pair]
            if subject and subject.view:
                sql = (subject.view.definition or "").rstrip(";")
                pairs.append(databases.analysis.pair(sql, Context(), bound=True))
        in_body = bool(subject and subject.routines)
        in_records = in_body and any(_shows_more(pair) for pair in pairs)
        exposures = (
            exposure(
                pair.before.rewritten,
                gained,
                set(),
                in_records=in_records,
                lost=[(gained.table.oid, 0)],  # a row differs as much by a column that it gains
                shows_rows=not in_body,
            )
            for pair in pairs
        )
        unresolved = (pair.before.sql for pair in pairs if pair.before.failure)
        if not {"certain", "possible"}.isdisjoint(exposures) or any(
            may_see_another_column(sql, experiment.reach) for sql in unresolved
        ):
            yield consumer


def _runnable(
    experiment: Experiment, evidence: Evidence
) -> Iterator[tuple[Consumer, Subject | None]]:
    for consumer in evidence.consumers:
        subject = experiment.reach.subjects.get(consumer.id)
        if subject or (consumer.kind == "query" and not consumer.dialect):
            yield consumer, subject


def _faults(
    databases: BeforeAndAfter, consumer: Consumer, subject: Subject | None, new: str
) -> Iterator[Message]:
    for pair, trials in _exercises(databases, consumer, subject):
        gained = new if pair and not subject and _gains_result_column(pair, new) else None
        # The migration leaves the old names working, so both sides run the old statement.
        unchanged = ((probe, replace(probe, gained_column=gained)) for probe, _ in trials)
        runs = run_trials(
            databases.before, databases.after, unchanged, limit=_TRIALS, stop_at_match=True
        )
        if runs.difference:
            yield runs.difference.what
        if pair and not _resolves_alike(pair, databases, new, widens=bool(gained)):
            yield message("resolves_differently")


def _gains_result_column(pair: Pair, new: str) -> bool:
    """Under a name that the result did not have, so that each old name means what it did."""
    if pair.before.tree is None or pair.after.tree is None:
        return False
    was, now = trees.labels(pair.before.tree), trees.labels(pair.after.tree)
    is_wider = new in now and [name for name in now if name != new] == was
    return (
        is_wider and flow_of_statement(pair.before.sql).to == "client" and is_query(pair.before.sql)
    )


def _exercises(
    databases: BeforeAndAfter, consumer: Consumer, subject: Subject | None
) -> Iterator[tuple[Pair | None, Iterator[Trial]]]:
    """The parts of a consumer, each as resolved on both sides, or as trials, or as both."""
    analysis, probes = databases.analysis, databases.probes
    if subject is None:
        for statement in pieces_of(consumer, analysis):
            yield analysis.pair(statement.sql, statement.context), probes.of_statement(statement)
        return
    if subject.view:
        yield from ((None, iter([trial])) for trial in probes.of_view(subject.view))
    if subject.trigger:
        yield None, probes.of_trigger(subject.trigger)
    for routine in subject.routines:
        yield None, probes.of_routine(routine)
        code = analysis.reach.code(routine.oid)
        scope_builder = analysis.scope_builder(
            code, next(iter(analysis.reach.triggers_of(routine)), None)
        )
        for fragment in code.fragments:
            pairs = analysis.fragment_pairs(fragment, scope_builder, KnownFacts())
            yield from ((pair, iter(())) for pair, _ in pairs)


def _resolves_alike(pair: Pair, databases: BeforeAndAfter, new: str, *, widens: bool) -> bool:
    before, after, schema = pair.before.tree, pair.after.tree, databases.analysis.schema
    in_body = pair.context.frame is not None and _shows_more(pair)
    if before is None or after is None:
        return pair.before.failure == pair.after.failure
    if before is after:
        return True
    moot = [] if any(_under_distinct(before, new)) else list(_under_distinct(after, new))

    def is_wanted(output: Node) -> bool:
        return not (in_body or (widens and output.text("resname") == new))

    try:
        # A column that a subquery's star gains, and nothing uses, makes no difference.
        was = meaning(before, schema, unused=unused_outputs(before, is_wanted))
        now = meaning(after, schema, unused=unused_outputs(after, is_wanted, moot))
    except RecursionError:  # the impact calls it unknown, and the run above has compared it
        return True
    return was == now and (in_body or widens or trees.labels(before) == trees.labels(after))


def _under_distinct(tree: Node, new: str) -> Iterator[Node]:
    """The second column in `SELECT DISTINCT *`, where it follows from the others."""
    for query in (node for node in walk(tree) if node.tag == "QUERY"):
        clauses = {c.number("tleSortGroupRef"): c for c in query.items("distinctClause")}
        for output in trees.outputs(query) if not query.flag("hasDistinctOn") else ():
            clause = clauses.get(output.number("ressortgroupref"))
            if clause and output.text("resname") == new:
                yield from (output, clause)


def _shows_more(pair: Pair) -> bool:
    """In a body, a wider row is harmless by itself. What matters is where it goes."""
    if pair.before.tree is None or pair.after.tree is None:
        return False
    was, now = trees.labels(pair.before.tree), trees.labels(pair.after.tree)
    return len(now) > len(was) and [name for name in now if name in was] == was


def failing_patches(
    experiment: Experiment,
    databases: BeforeAndAfter,
    evidence: Evidence,
    plan: Plan,
    patching: PatchMethod,
) -> Iterator[Message]:
    """Run the patches of the plan, after the migration and again after the change itself."""
    consumers = {consumer.id: consumer for consumer in evidence.consumers}
    moved = [(consumers[f.id], f.view_sql) for f in plan.patches if f.view_sql]
    if not moved:
        return
    functions = [text for consumer, text in moved if consumer.kind == "function"]
    bodies = [f.patched_sql for f in plan.patches if consumers[f.id].kind == "function"]
    contract = (*patching.late, *filter(None, bodies))
    patcher = Patcher(databases.analysis, databases.probes, databases.before)
    analysis = databases.analysis

    def runs_code(consumer: Consumer) -> bool:
        statements = pieces_of(consumer, analysis) if consumer.kind == "query" else ()
        return not statements or any(
            analysis.runs_code(analysis.pair(p.sql, p.context)) for p in statements
        )

    for when, scripts in (("before", patching.early), ("after", contract)):
        try:
            place = experiment.shared_copy(*scripts)
        except ScriptFailed as error:
            yield message("change_fails_after_patches", condition=error.failure.condition)
            continue
        for consumer, text in moved:
            try:
                with naming(consumer), replaced(place, functions if runs_code(consumer) else []):
                    if consumer.kind == "query":
                        patcher.prove_query(consumer, text, place)
                        continue
                    for routine in experiment.reach.subjects[consumer.id].routines:
                        patcher.prove_routine(routine, place, renamed=when == "after")
            except NotProven as error:
                yield message(
                    "patched_consumer_fails", consumer=consumer.id, when=when, why=error.why
                )
