"""Write the safe form of each judged migration that has one: all of them, or none."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rehearsal_pipeline.migration_tools.tool import Migration, Tool, is_program, text_of
from rehearsal_pipeline.model.history import CheckedFile, Fix, HistoryCheck
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.pipeline.fix.drafting import Rewritten, rewritten
from rehearsal_pipeline.pipeline.fix.errors import CannotFix
from rehearsal_pipeline.pipeline.fix.files import new_files
from rehearsal_pipeline.pipeline.fix.judging import findings_left_behind
from rehearsal_pipeline.pipeline.fix.names import moves_of, paths_for
from rehearsal_pipeline.pipeline.history.check import Place, Walk
from rehearsal_pipeline.workspace import edits
from rehearsal_pipeline.workspace.base_branch import on_main_branches

log = logging.getLogger(__name__)


def fixed(walk: Walk, *, has_base: bool) -> HistoryCheck:
    """The check of the files as they then are. `has_base`: the judged ones are new since it."""
    try:
        check, changes = _Fixing(walk, has_base).plan()
    except CannotFix as refusal:
        return refused(walk.check, *refusal.why)
    except Exception as error:  # nothing is written yet, and the verdict stands
        log.debug("--fix went wrong", exc_info=True)
        return refused(walk.check, message("went_wrong", error=type(error).__name__))
    if changes:
        edits.apply(changes, next(f.path for f in walk.check.files if f.proof.offer.safe_form))
    return check


def refused(check: HistoryCheck, *why: Message) -> HistoryCheck:
    """No other part of the output may then suggest `--fix`."""
    files = []
    for file in check.files:
        by_hand = file.proof.offer.by_hand or message("offer_after_refusal")
        offer = replace(file.proof.offer, by_hand=by_hand)
        files.append(replace(file, proof=replace(file.proof, offer=offer)))
    return replace(check, files=files, fix=Fix(why_not=why))


@contextmanager
def _about(file: CheckedFile) -> Iterator[None]:
    try:
        yield
    except CannotFix as refusal:
        named = (message("fix_of", name=file.name, why=why) for why in refusal.why)
        raise CannotFix(*named) from refusal


class _Fixing:
    def __init__(self, walk: Walk, has_base: bool) -> None:
        self.walk, self.tool, self.has_base = walk, walk.history.tool, has_base
        self.written: dict[Path, bytes] = {}
        self.vacated: set[Path] = set()  # the files whose migration is written anew, or moved
        self.notes: list[Message] = []

    def plan(self) -> tuple[HistoryCheck, edits.Edits]:
        check = self.walk.check
        stalling = [file for file in check.files if file.proof.offer.safe_form]
        if not stalling:
            return replace(check, fix=Fix()), {}
        for file in stalling:  # before the slow part
            with _about(file):
                self._require_ours_to_edit(file)
        places = list(zip(check.files, self.walk.places, strict=True))
        new = {}
        for file, place in (each for each in places if each[0].proof.offer.safe_form):
            with _about(file):
                new[file.path] = self._rewritten(file, place)
        paths = self._paths(new)
        files = []
        for file, place in places:
            with _about(file):
                files += self._replaced(file, place, new.get(file.path), paths.get(file.path))
        changes = self._edits()
        gives_up = (
            why for f in stalling if (form := f.proof.offer.safe_form) for why in form.gives_up
        )
        fix = Fix(
            written=tuple(path for path, data in changes.items() if data is not None),
            removed=tuple(path for path, data in changes.items() if data is None),
            gives_up=tuple(why for why in gives_up if self._holds_for_the_tool(why)),
            notes=tuple(self.notes),
        )
        return replace(check, files=files, fix=fix), changes

    def _holds_for_the_tool(self, given_up: Message) -> bool:
        """A tool records each step, and so never runs one twice."""
        return given_up.code != "gives_up_resuming" or not self.tool.version_table

    def _judged_in(self, path: Path) -> list[Migration]:
        return [each for each in self.walk.chosen.judged if each.path == path]

    def _require_ours_to_edit(self, file: CheckedFile) -> None:
        if by_hand := file.proof.offer.by_hand:
            raise CannotFix(by_hand)
        if not self.tool.has_changesets:
            self._require_new(self._judged_in(file.path)[0])
        if obstacles := list(edits.obstacles({file.path: b""})):
            raise CannotFix(*obstacles)

    def _require_new(self, migration: Migration) -> None:
        if branch := self._merged_into(migration):
            raise CannotFix(message("fix_is_merged", branch=branch))

    def _merged_into(self, migration: Migration) -> str | None:
        for branch, text in () if self.has_base else on_main_branches(migration.path):
            if not self.tool.has_changesets:
                return branch
            there = self.tool.read(migration.path, text.lstrip("\ufeff").replace("\r\n", "\n"))
            if any(each.version == migration.version for each in there):
                return branch
        return None

    def _rewritten(self, file: CheckedFile, place: Place) -> list[Rewritten]:
        found = list(rewritten(self._judged_in(file.path), place, file.proof))
        if not found:
            raise CannotFix(message("fix_no_changeset"))
        for each in found:
            self._require_new(each.was)
            self.notes += each.notes
        return found

    def _paths(self, new: dict[Path, list[Rewritten]]) -> dict[Path, list[Path]]:
        counts = {path: len(each[0].ups) for path, each in new.items()}
        if self.tool.has_changesets or max(counts.values()) == 1:
            return {path: [path] for path in new}
        judged = (each for each in self.walk.chosen.judged if not is_program(each.path))
        return paths_for(self.walk, counts, {m.path for m in judged if not self._merged_into(m)})

    def _replaced(
        self, file: CheckedFile, place: Place, new: list[Rewritten] | None, paths: list[Path] | None
    ) -> list[CheckedFile]:
        if paths is None:
            return [file]
        judged = self._judged_in(file.path)
        moves = moves_of(self.tool, judged[0], paths[0])
        self.vacated |= {*moves, *filter(None, (file.path, file.down_path))}
        moved = {to: path.read_bytes() for path, to in moves.items()}
        if new is None:
            self.written |= moved
            return [place.check(_at(self.tool, judged[0], moves))]
        in_file = (each for each in self.walk.history.migrations if each.path == file.path)
        others = {each.version for each in in_file if each not in judged}
        made = new_files(new, paths, place, file.proof, others)
        self.notes += findings_left_behind([each.proof for each in made.checked], file.proof)
        self.notes += (n for n in self.tool.reminders(made.drafts) if n not in self.notes)
        model, exact = file.path.read_bytes(), self.tool.exact_lines
        self.written |= moved | {p: _encoded(p, t, model, exact) for p, t in made.texts.items()}
        if not moves:
            self.vacated -= {file.down_path} - made.texts.keys()
        return made.checked

    def _edits(self) -> edits.Edits:
        changes: dict[Path, bytes | None] = {**dict.fromkeys(sorted(self.vacated)), **self.written}
        scripts = (path for path in self.written if path.suffix.lower().endswith("sql"))
        if taken := [p for p in scripts if os.path.lexists(p) and p not in self.vacated]:
            raise CannotFix(message("fix_name_is_taken", file=taken[0].name))
        for path, text in self.tool.index_files(changes).items():
            changes[path] = text.encode()
        needed = edits.without_unchanged(changes)
        if obstacles := list(edits.obstacles(needed)):
            raise CannotFix(*obstacles)
        return needed


def _encoded(path: Path, text: str, model: bytes, exact_lines: str | None) -> bytes:
    """A file keeps its own style, and a new script gets that of the migration."""
    if path.is_file() and path.stat().st_size:
        model = path.read_bytes()
        if text == text_of(path):
            return model
    elif not path.suffix.lower().endswith("sql"):
        model = b""
    return edits.encoded_like(model, text, exact_lines)


def _at(tool: Tool, migration: Migration, moves: dict[Path, Path]) -> Migration:
    path = moves[migration.path]
    name = path.parent.name if tool.has_folders else path.stem.removesuffix(".up")
    down_path = migration.down_path and moves[migration.down_path]
    return replace(migration, path=path, name=name, down_path=down_path)
