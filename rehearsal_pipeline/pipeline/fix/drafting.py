"""The new migrations for one file of a folder, before they have names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rehearsal_pipeline.migration_tools.drafts import Body
from rehearsal_pipeline.migration_tools.psql import Psql
from rehearsal_pipeline.migration_tools.single_file import MigrationFile
from rehearsal_pipeline.migration_tools.tool import Migration, text_of
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.operations.migration import Migration as Operation
from rehearsal_pipeline.pipeline.fix.downs import databases_of, downs_of
from rehearsal_pipeline.pipeline.fix.errors import CannotFix
from rehearsal_pipeline.pipeline.fix.pieces import pieces_of
from rehearsal_pipeline.pipeline.history.check import Place
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.undo.errors import NoUndo
from rehearsal_pipeline.sql.redaction.secrets import is_masked
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.request.parse import migration_request


@dataclass(frozen=True)
class Rewritten:
    was: Migration
    ups: list[Body]
    downs: list[Body | None]
    keeps_down_file: bool = False
    notes: list[Message] = field(default_factory=list)


def rewritten(changesets: list[Migration], place: Place, proof: Proof) -> Iterator[Rewritten]:
    """Each migration of a file that stalls. `proof` is that of the whole file."""
    if len(changesets) == 1:
        yield _of_one(changesets[0], place, proof)
        return
    place = replace(place, is_one_deployment=True)
    for changeset in changesets:
        own = place.check(changeset).proof
        if own.offer.safe_form:
            yield _of_one(changeset, place, own)
        place = place.after(changeset, own)


def _of_one(was: Migration, place: Place, proof: Proof) -> Rewritten:
    tool, form = place.tool, proof.offer.safe_form
    assert form
    if was.kind != "versioned":
        raise CannotFix(message("fix_not_versioned"))
    if was.down and is_masked(was.down.text):
        raise CannotFix(message("script_holds_password"))
    if isinstance(tool, Psql):  # one script does it all, and the down script fits as it did
        if was.up.text != text_of(was.path):
            raise CannotFix(message("fix_has_sections"))
        return Rewritten(was, [Body((form.sql.rstrip(),), False)], [None], keeps_down_file=True)
    texts = (text_of(path) for path in (was.path, was.down_path) if path)
    if tool.template and (found := re.search(tool.template, "\n".join(texts))):
        raise CannotFix(message("fix_has_template", text=found[0]))
    pieces = pieces_of(form.steps, tool, was.up.text)
    ups = [piece.up for piece in pieces]
    without_downs = Rewritten(was, ups, [None] * len(ups))
    request = migration_request(MigrationFile(was, tool), place.settings)
    with collect_evidence(request, place.settings) as collected:
        assert isinstance(collected.operation, Operation)
        run = collected.operation.run
        try:
            databases = databases_of(pieces, run)
            if not tool.takes_down(was):
                return without_downs
            downs = downs_of(pieces, run, databases, was.down, tool)
        except NoSafeForm as error:
            raise CannotFix(error.why) from error
        except NoUndo as error:
            why = message("fix_no_undo", why=error.why)
            if was.down:
                raise CannotFix(why) from error
            return replace(without_downs, notes=[why])
    return Rewritten(was, ups, [*downs.bodies], downs.keeps_file)
