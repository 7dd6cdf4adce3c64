"""A temporary copy of the table loses the column too. Its readers may be in another file."""

from collections.abc import Sequence

from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.impact.static.queries import QueryStatement
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sql.statements import temporary_copy
from rehearsal_pipeline.sql.tokens import identifiers, opening, words


def copy_for_others(
    statement: QueryStatement, statements: Sequence[QueryStatement], analysis: CallAnalysis
) -> Assessment:
    name, target = temporary_copy(statement.sql), analysis.target
    if name is None:
        return UNAFFECTED
    if tree := analysis.pair(statement.sql, statement.context).before.tree:
        takes_column = target.old in trees.labels(tree)
    else:  # made with LIKE
        takes_column = any(table.name in identifiers(statement.sql) for table in target.family)
    later = (other.sql for other in statements if other.source.start > statement.source.start)
    is_read_here = any(name in words(sql) and opening(sql)[0] != "drop" for sql in later)
    if is_read_here or not takes_column:
        return UNAFFECTED
    return Assessment(
        "unknown", message("copies_into_temporary_table", column=target.old, table=name)
    )
