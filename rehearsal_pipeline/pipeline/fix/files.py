"""The files that take the place of one, each judged as its tool would send it."""

from dataclasses import dataclass, replace
from pathlib import Path

from rehearsal_pipeline.migration_tools.drafts import Draft, Texts
from rehearsal_pipeline.migration_tools.folder import by_file
from rehearsal_pipeline.migration_tools.psql import Psql
from rehearsal_pipeline.migration_tools.tool import Migration, Tool, text_of
from rehearsal_pipeline.model.history import CheckedFile
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.pipeline.fix.drafting import Rewritten
from rehearsal_pipeline.pipeline.fix.errors import CannotFix
from rehearsal_pipeline.pipeline.fix.judging import acceptances_for, as_read, faults_of
from rehearsal_pipeline.pipeline.history.check import Place


@dataclass(frozen=True)
class NewFiles:
    texts: Texts
    drafts: list[Draft]
    checked: list[CheckedFile]


def new_files(
    rewritten: list[Rewritten], paths: list[Path], place: Place, written: Proof, others: set[str]
) -> NewFiles:
    """`others` are the versions of the file's changesets that this run does not judge."""
    tool = place.tool
    if isinstance(tool, Psql):
        return _for_psql(rewritten[0], place)
    drafts = [
        [
            Draft(paths[0 if tool.has_changesets else number], up, down)
            for number, (up, down) in enumerate(zip(each.ups, each.downs, strict=True))
        ]
        for each in rewritten
    ]
    checked = []
    for number, path in enumerate(paths):
        migration = _read(tool, _texts(tool, rewritten, drafts), path, others)
        file = place.check(migration)
        comments = acceptances_for(file.proof, written, migration.up.text)
        if len(paths) > 1 and comments:
            draft = drafts[0][number]
            up = replace(draft.up, heading=(*draft.up.heading, *comments))
            drafts[0][number] = replace(draft, up=up)
            migration = _read(tool, _texts(tool, rewritten, drafts), path, others)
            file = place.check(migration)
        if fault := next(faults_of(file.proof, written), None):
            raise CannotFix(message("fix_fails_check", name=file.name, why=fault))
        checked.append(file)
        place = place.after(migration, file.proof)
    return NewFiles(_texts(tool, rewritten, drafts), [d for each in drafts for d in each], checked)


def _for_psql(rewritten: Rewritten, place: Place) -> NewFiles:
    """These are the bytes that were judged when they were offered."""
    was, text = rewritten.was, rewritten.ups[0].text
    return NewFiles({was.path: text}, [], [place.check(replace(was, up=Script(text)))])


def _texts(tool: Tool, rewritten: list[Rewritten], drafts: list[list[Draft]]) -> Texts:
    first = rewritten[0].was
    texts = {first.path: text_of(first.path)} if tool.has_changesets else {}
    # From the bottom up, so that each changeset is still on its line.
    for each, own in reversed([*zip(rewritten, drafts, strict=True)]):
        texts |= tool.write_all(own, each.was, texts.get(first.path, ""))
    if rewritten[0].keeps_down_file and first.down_path in texts and first.down_path:
        texts[first.down_path] = text_of(first.down_path)
        conf = first.down_path.with_name(f"{first.down_path.name}.conf")
        texts.pop(conf, None)
        texts |= {conf: text_of(conf)} if conf.is_file() else {}
    return texts


def _read(tool: Tool, texts: Texts, path: Path, others: set[str]) -> Migration:
    [migration] = by_file(m for m in as_read(tool, texts, path) if m.version not in others)
    return migration
