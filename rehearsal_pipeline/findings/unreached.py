"""`unreached`: production may take a branch of a block that no run here has taken."""

from collections.abc import Iterator

from rehearsal_pipeline.execution.steps import Step
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.model.hazards import Hazard
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sql.files.blocks import undecided, verb_of
from rehearsal_pipeline.sql.files.migration_file import fragments_of
from rehearsal_pipeline.sql.tokens import body_of, identifiers, line_at, opening, words


def unreached(run: MigrationRun) -> Iterator[Hazard]:
    """Only after the run on awkward rows, which may reach more."""
    relations = (*run.before.relations.values(), *run.delta.after.relations.values())
    tables = {relation.name for relation in relations}
    for step in (step for step in run.applied if step.sql):
        sql = step.part.sql
        body = body_of(sql) if step.verb == "do" else None
        missed = [f for f in undecided(sql, tables) if f.start not in step.reached] if body else []
        if body and missed:
            line = step.line + line_at(sql, body.start) + line_at(body.value, missed[0].start) - 2
            yield _hazard(line, None)
        for name, definition in _called(step, run):  # their runs cannot be followed
            if any(verb_of(f) not in ("update", "with") for f in undecided(definition, tables)):
                yield _hazard(step.line, name)


def _called(step: Step, run: MigrationRun) -> Iterator[tuple[str, str]]:
    """The routines that it names, with their definitions. The script may drop its own again."""
    if step.verb not in ("select", "call", "do"):
        return
    named = words(step.part.sql)
    definitions = {routine.name: routine.definition for routine in run.before.routines.values()}
    for earlier in run.applied[: run.applied.index(step)]:
        keys = opening(earlier.part.sql, 9)
        if earlier.verb == "create" and "(" in keys and fragments_of(earlier.part.sql):
            [name] = identifiers(keys[keys.index("(") - 1]) or {""}
            definitions[name] = earlier.part.sql
    yield from ((name, text) for name, text in sorted(definitions.items()) if name in named)


def _hazard(line: int, routine: str | None) -> Hazard:
    reason = message("unreached", line=line, function=routine)
    return Hazard(
        rule="unreached", line=line, reason=reason, way_out=message("way_out_of_unreached")
    )
