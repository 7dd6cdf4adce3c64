"""Judge the chosen migrations of a folder one after another, each on the schema before it."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rehearsal_pipeline.migration_tools.detect import ask_which
from rehearsal_pipeline.migration_tools.folder import (
    History,
    by_file,
    one_after_another,
    read_histories,
)
from rehearsal_pipeline.migration_tools.single_file import MigrationFile, are_sent_alike
from rehearsal_pipeline.migration_tools.tool import Migration, Tool, text_of
from rehearsal_pipeline.model.errors import InvalidInput, RehearsalError
from rehearsal_pipeline.model.history import CheckedFile, HistoryCheck, HistoryFault
from rehearsal_pipeline.model.message import Message, first_few, message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.sending import IN_TRANSACTION, Script
from rehearsal_pipeline.pipeline.check import check_file
from rehearsal_pipeline.pipeline.history import selection
from rehearsal_pipeline.pipeline.history.parallel import in_parallel
from rehearsal_pipeline.pipeline.history.schema import EarlierSchema
from rehearsal_pipeline.pipeline.history.selection import Selection
from rehearsal_pipeline.sandbox.pool import reusing_servers
from rehearsal_pipeline.sql.files.accepting import acceptances_in, standing_acceptance
from rehearsal_pipeline.sql.files.sending import cannot_have_run
from rehearsal_pipeline.sql.script import split
from rehearsal_pipeline.sql.tokens import opening, words
from rehearsal_pipeline.stages.evidence.inputs import InHistory
from rehearsal_pipeline.stages.request.parse import MAX_MIGRATION_BYTES
from rehearsal_pipeline.workspace.base_branch import BaseBranch
from rehearsal_pipeline.workspace.settings import Settings, load_policy

log = logging.getLogger(__name__)

_FILLING = frozenset({"select", "execute", "copy", "call", "merge", "partition", "inherit"})


@dataclass(frozen=True)
class Choice:
    """At most one is set. With none, the newest migration, or those that the source lacks."""

    first: str | None = None
    base: BaseBranch | None = None
    file: Path | None = None

    def of(self, history: History) -> Selection:
        if self.base:
            return selection.since(history, self.base)
        if self.file:
            return selection.only(history, self.file)
        return (
            selection.starting_at(history, self.first) if self.first else selection.newest(history)
        )


@dataclass(frozen=True)
class Place:
    """Where a migration stands in its history."""

    tool: Tool
    schema: EarlierSchema
    new_tables: frozenset[str]
    is_one_deployment: bool

    @property
    def settings(self) -> InHistory:
        return self.schema.settings(self.new_tables)

    def check(self, migration: Migration) -> CheckedFile:
        return _checked(migration, self.tool, self.settings)

    def after(self, migration: Migration, proof: Proof) -> "Place":
        schema, new_tables = self.schema.fork(), set[str]()
        schema.add(migration)
        if self.is_one_deployment:
            new_tables = _still_empty(set(self.new_tables), proof, migration.up.text)
        return replace(self, schema=schema, new_tables=frozenset(new_tables))


@dataclass(frozen=True)
class Walk:
    history: History
    chosen: Selection
    places: list[Place]  # of each file that is judged
    check: HistoryCheck


def check_folder(folder: Path, choice: Choice, settings: Settings) -> HistoryCheck:
    history, chosen = readings_of(folder, choice, settings)[0]
    return walk(history, chosen, choice, settings).check


def walk(history: History, chosen: Selection, choice: Choice, settings: Settings) -> Walk:
    tool, schema = history.tool, EarlierSchema(history.tool, settings)
    chosen = _given_the_source(history, chosen, choice, schema)
    judged = by_file(chosen.judged)
    if judged:
        schema.start_from(chosen.earlier, history.migrations)
    first = Place(tool, schema, frozenset(), chosen.is_one_deployment)
    # dbt has one worker for a process, and in one deployment each file depends on the last's proof.
    is_serial = settings.dbt or chosen.is_one_deployment or len(judged) < 2
    with reusing_servers():
        files, places = (_in_turn if is_serial else _side_by_side)(first, judged, chosen.repeated)
    faults = [_with_acceptance(fault, settings) for fault in chosen.faults]
    check = HistoryCheck(tool.title, files, faults, _remarks(history, choice))
    return Walk(history, chosen, places, check)


def _in_turn(
    place: Place, judged: list[Migration], repeated: list[Migration]
) -> tuple[list[CheckedFile], list[Place]]:
    place.schema.require_loadable()
    files, places, together = [], [], None
    if place.is_one_deployment and place.tool.has_one_transaction() and len(judged) > 1:
        together = _checked(_joined(judged), place.tool, place.schema.settings())
    for number, migration in enumerate(judged, 1):
        for repeatable in repeated:
            place.schema.add_as_it_was(repeatable, migration)
        places.append(place)
        files.append(_announced(place, migration, number, len(judged)))
        place = place.after(migration, files[-1].proof)
    if together and _kinds_of_harm([together]) - _kinds_of_harm(files):
        files.append(replace(together, is_joined=True))
    return files, places


def _side_by_side(
    place: Place, judged: list[Migration], repeated: list[Migration]
) -> tuple[list[CheckedFile], list[Place]]:
    tasks: list[Callable[[], CheckedFile | None]] = [place.schema.fork().require_loadable]
    places: list[Place] = []
    for number, migration in enumerate(judged, 1):
        if places:
            place = replace(place, schema=place.schema.fork())
            place.schema.add(judged[number - 2])
        for repeatable in repeated:
            place.schema.add_as_it_was(repeatable, migration)
        places.append(place)
        tasks.append(partial(_announced, place, migration, number, len(judged)))
    return list(filter(None, in_parallel(tasks))), places


def _announced(place: Place, migration: Migration, number: int, total: int) -> CheckedFile:
    log.info("Checking %s (%d of %d)", migration.name, number, total)
    return place.check(migration)


def after_all_of(folder: Path, settings: Settings) -> InHistory:
    """Settings whose source is what the folder's migrations make."""
    history = read_histories(folder, settings.tool, settings.placeholders)[0]
    schema = EarlierSchema(history.tool, settings)
    schema.start_from(history.migrations, history.migrations)
    schema.require_loadable()
    return schema.settings()


def readings_of(
    folder: Path, choice: Choice, settings: Settings
) -> list[tuple[History, Selection]]:
    """Where several tools fit, it matters only if they would send the chosen files differently."""
    histories = read_histories(folder, settings.tool, settings.placeholders)
    readings = [(history, choice.of(history)) for history in histories]
    if len(readings) > 1:  # the earlier files have run, which some tool may rule out
        possible = [r for r in readings if not any(cannot_have_run(m.up) for m in r[1].earlier)]
        readings = possible or readings
    paths = [[migration.path for migration in chosen.judged] for _, chosen in readings]
    tools = [history.tool for history, _ in readings]
    if any(each != paths[0] for each in paths):
        raise ask_which(tools, folder)
    for alike in zip(*(chosen.judged for _, chosen in readings), strict=True):
        if not are_sent_alike(list(alike)):
            raise ask_which(tools, alike[0].path)
    return readings


def _given_the_source(
    history: History, chosen: Selection, choice: Choice, schema: EarlierSchema
) -> Selection:
    """A source without tables is only what the first migration needs, such as roles."""
    if not schema.has_tables:
        return chosen
    tool, versions = history.tool, schema.versions()
    if not versions:
        if choice == Choice():
            raise InvalidInput(
                f"The source has no rows in {tool.version_table or 'a version table'}, so it is "
                "not known which migrations it has. Say where it stands with --from or --since, or "
                "leave the source out."
            )
        return replace(chosen, earlier=[], repeated=[])  # it stands just before the chosen ones
    pending = selection.not_yet_run(history, versions)
    if choice == Choice():
        return replace(pending, earlier=[])
    if deployed := [m for m in chosen.judged if m.kind == "versioned" and m in pending.earlier]:
        raise InvalidInput(
            f"The source already has {deployed[0].name}. Give one from before it, or no source."
        )
    lacking = [m for m in chosen.earlier if m.kind != "baseline" and not tool.has_run(m, versions)]
    return replace(chosen, earlier=lacking, repeated=[])


def _checked(migration: Migration, tool: Tool, settings: InHistory) -> CheckedFile:
    if len(migration.up.text) > MAX_MIGRATION_BYTES:
        limit = MAX_MIGRATION_BYTES >> 20
        raise InvalidInput(f"{migration.path} is larger than the limit of {limit} MiB.")
    try:
        proof = check_file(MigrationFile(migration, tool), settings, is_in_folder=True)
    except RehearsalError as error:
        raise type(error)(f"{migration.path}: {error}") from error
    return CheckedFile(migration.name, migration.path, proof, migration.down_path)


def _joined(migrations: list[Migration]) -> Migration:
    """As one transaction holds each file's locks to the end of the last."""
    text = one_after_another([migration.up for migration in migrations]).text
    name = f"{migrations[0].name} to {migrations[-1].name}, in one transaction"
    path = migrations[-1].path.with_name("migrations.sql")
    return Migration(path, name, "", (), Script(text, IN_TRANSACTION))


def _kinds_of_harm(files: Iterable[CheckedFile]) -> set[tuple[str, str | None]]:
    hazards = (hazard for file in files for hazard in file.proof.hazards)
    return {(hazard.rule, hazard.table) for hazard in hazards if not hazard.accepted}


def _still_empty(new_tables: set[str], proof: Proof, script: str) -> set[str]:
    """The tables of this deployment, after one more migration, that have no row from elsewhere."""
    objects = proof.evidence.changed_objects if proof.evidence else ()
    tables = [each for each in objects if each.type.endswith("table") and not each.part]
    new_tables = new_tables - {each.name for each in tables if each.change != "added"}
    new_tables |= {each.name for each in tables if each.change == "added"}
    statements = (statement.text for statement in split(script))
    running = [words(sql) for sql in statements if not _defines_code(sql)]
    filling = [named for named in running if named & _FILLING]
    if any(named & {"execute", "call"} for named in filling):
        return set()
    return {t for t in new_tables if not any(t.partition(".")[2] in named for named in filling)}


def _defines_code(sql: str) -> bool:
    keys = opening(sql, 5)
    return keys[0] == "grant" or (keys[0] == "create" and bool({"policy", "view"} & set(keys)))


def _with_acceptance(fault: HistoryFault, settings: Settings) -> HistoryFault:
    text = text_of(fault.path) if fault.path.is_file() else ""
    acceptances = [*acceptances_in(text), *map(standing_acceptance, settings.accept)]
    fitting = (each for each in acceptances if each.covers(fault.rule, None))
    is_allowed = fault.rule not in load_policy(settings).findings.never_accept
    return replace(fault, accepted=next(fitting, None) if is_allowed else None)


def _remarks(history: History, choice: Choice) -> list[Message]:
    remarks = []
    if ignored := history.ignored:
        names = first_few(path.relative_to(history.tool.folder).as_posix() for path in ignored)
        remarks.append(message("files_not_run", tool=history.tool.title, names=names))
    if choice.base:
        remarks.append(message("read_from_base", base=choice.base.name))
    return remarks
