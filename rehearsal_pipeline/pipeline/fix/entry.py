"""Settle which tool `--fix` writes for, and what else is in its folder."""

from dataclasses import replace
from pathlib import Path

from rehearsal_pipeline.migration_tools.folder import History
from rehearsal_pipeline.migration_tools.psql import Psql
from rehearsal_pipeline.migration_tools.tool import Fit, text_of
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import read_text
from rehearsal_pipeline.model.history import HistoryCheck
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.pipeline.fix.run import fixed, refused
from rehearsal_pipeline.pipeline.history.check import Choice, readings_of, walk
from rehearsal_pipeline.pipeline.history.selection import Selection
from rehearsal_pipeline.stages.request.parse import MAX_MIGRATION_BYTES, migration_file
from rehearsal_pipeline.workspace.settings import Settings


def fix_folder(folder: Path, choice: Choice, settings: Settings) -> HistoryCheck:
    readings = readings_of(folder, choice, settings)
    tools = [history.tool for history, _ in readings]
    suiting = [
        r for r in readings if {t.name for t in tools} <= {r[0].tool.name, *r[0].tool.also_suits}
    ]
    history, chosen = (suiting or readings)[0]
    walked, titles = walk(history, chosen, choice, settings), tuple(tool.title for tool in tools)
    has_work = any(file.proof.offer.safe_form for file in walked.check.files)
    if has_work and not (suiting and (settings.tool or _shows(history))):
        titles += () if len(titles) > 1 else (Psql.title,)
        return refused(walked.check, message("fix_which_tool", tools=titles))
    check = fixed(walked, has_base=choice.base is not None)
    if len(tools) > 1 and check.fix and check.fix.written:
        notes = (*check.fix.notes, message("fix_suits_several", tools=titles))
        return replace(check, fix=replace(check.fix, notes=notes))
    return check


def _shows(history: History) -> bool:
    """Numbered files may as well be psql's, which would give a step no transaction."""
    tool = history.tool
    fits = (tool.fit(each.path, text_of(each.path)) for each in history.migrations)
    return tool.is_in_manifest or any(fit > Fit.POSSIBLE for fit in fits)


def fix_file(path: Path, down: Path | None, settings: Settings) -> HistoryCheck:
    """For one whose schema is that of a source."""
    if not settings.source:
        raise InvalidInput("--fix needs the whole schema. Give --source: a DSN or a dump.")
    text = read_text(path, MAX_MIGRATION_BYTES)
    undoing = read_text(down, MAX_MIGRATION_BYTES) if down else None
    file, choice = migration_file(text, str(path), undoing, settings), Choice(file=path)
    tool, migration = file.tool, replace(file.migration, down_path=down)
    if tool and any(each.resolve() == path.resolve() for each in tool.files()):
        own = next(tool.read(path, text)).down_path
        if down and not (own and own.resolve() == down.resolve()):
            raise InvalidInput(f"{tool.title} would not run {down}, so --fix cannot keep it right.")
        return fix_folder(tool.folder, choice, settings)
    history = History(tool or Psql(path.parent), [migration])
    check = fixed(walk(history, Selection([], [migration]), choice, settings), has_base=False)
    return replace(check, remarks=[])  # the files beside it are no history
