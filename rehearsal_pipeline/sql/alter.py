"""Read a change that is given as SQL."""

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.request import Request
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.syntax import Unreadable, parse
from rehearsal_pipeline.sql.tokens import opening

_WRAPPERS = frozenset({"begin", "start", "commit", "end"})
_TIMEOUTS = frozenset({"lock_timeout", "statement_timeout"})


def read_alter(text: str) -> tuple[Request, str]:
    """The request that the text amounts to, and its ALTER TABLE statement."""
    statements = [s.text for s in script.split(text) if not _is_wrapper(opening(s.text))]
    if len(statements) != 1:
        raise InvalidInput(f"Expected one ALTER TABLE statement, found {len(statements)}.")
    try:
        tree = parse(statements[0])
    except Unreadable as error:
        raise InvalidInput(f"The change is not valid SQL: {error}.") from error
    if not isinstance(tree, pb.RenameStmt) or tree.rename_type != pb.OBJECT_COLUMN:
        raise InvalidInput("Rehearsal proves only ALTER TABLE ... RENAME COLUMN ... TO ...")
    request = Request(
        operation="rename_column",
        schema_name=tree.relation.schemaname or None,
        table=tree.relation.relname,
        column=tree.subname,
        to=tree.newname,
    )
    return request, statements[0]


def _is_wrapper(keys: list[str]) -> bool:
    return keys[0] in _WRAPPERS or (keys[0] == "set" and not _TIMEOUTS.isdisjoint(keys))
