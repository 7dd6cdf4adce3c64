"""A temporary copy of the table loses the column too. Its readers may be in another file."""

from collections.abc import Sequence

from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment
from rehearsal_pipeline.impact.static.calls import Analysis
from rehearsal_pipeline.impact.static.queries import Piece
from rehearsal_pipeline.sql.statements import temporary_copy
from rehearsal_pipeline.sql.tokens import identifiers, opening, words


def copy_for_others(piece: Piece, pieces: Sequence[Piece], analysis: Analysis) -> Assessment:
    name, target = temporary_copy(piece.sql), analysis.target
    if name is None:
        return UNAFFECTED
    if tree := analysis.pair(piece.sql, piece.context).before.tree:
        takes_column = target.old in trees.labels(tree)
    else:  # made with LIKE
        takes_column = any(table.name in identifiers(piece.sql) for table in target.family)
    later = (other.sql for other in pieces if other.statement.start > piece.statement.start)
    is_read_here = any(name in words(sql) and opening(sql)[0] != "drop" for sql in later)
    if is_read_here or not takes_column:
        return UNAFFECTED
    reason = f"copies the table's columns into {name}, whose readers are elsewhere"
    return Assessment("unknown", reason)
