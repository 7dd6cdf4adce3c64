"""A DO block keeps its conditions. It adds its constraints as NOT VALID, and finds its indexes."""

from rehearsal_pipeline.rewrites.forms.base import Replacement, Stalling
from rehearsal_pipeline.rewrites.forms.constraint import validation
from rehearsal_pipeline.rewrites.forms.index import build
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.files.ddl import one_action
from rehearsal_pipeline.sql.files.migration_file import fragments_of
from rehearsal_pipeline.sql.tokens import body_of, opening, tokenize


def constraints_in_block(stalling: Stalling) -> Replacement | None:
    sql, body = stalling.sql, body_of(stalling.sql)
    made = [c for c in stalling.made.of_kind("c", "f") if c.is_valid and not c.is_inherited]
    if not (opening(sql)[0] == "do" and body and body.text.startswith("$") and made):
        return None
    offset = body.start + body.text.index("$", 1) + 1
    edits = []
    for fragment in fragments_of(sql):
        action = one_action(fragment.text) if fragment.kind == "statement" else None
        is_added = action and action.constraint and opening(action.constraint)[0]
        if action and is_added in ("check", "foreign") and action.keys[-1] != "valid":
            end = offset + fragment.start + tokenize(fragment.text)[-1].end
            edits.append(Edit(end, end, " NOT VALID"))
    if not edits:
        return None
    return Replacement(
        instead=[stalling.ours(apply_edits(sql, edits))],
        after=[validation(each.table.sql, each.name, stalling.statement.line) for each in made],
        names=frozenset(each.name for each in made),
    )


def indexes_in_block(stalling: Stalling) -> Replacement | None:
    """Only for a block that leaves an index alone if it exists."""
    indexes = [index for index in stalling.made.indexes if not index.table.is_partitioned]
    if opening(stalling.sql)[0] != "do" or not indexes or stalling.made.of_kind("p", "u", "x"):
        return None
    session = stalling.session
    with session.scratch():
        statements = (*(index.definition for index in indexes), stalling.sql)
        if any(session.attempt(sql).failure for sql in statements):
            return None
    return Replacement([build(stalling, index) for index in indexes], [stalling.statement])
