"""sqlc spells each star out when it generates code, so the running release names every column."""

from itertools import islice

from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.resolution import Resolution
from rehearsal_pipeline.sql.tokens import scan


def star_covers(resolution: Resolution, columns: set[tuple[int, int]]) -> bool:
    for node, scope in trees.scoped(resolution.tree):
        if node.tag == "VAR" and trees.origins(node, scope) & columns:
            at = resolution.offset(node)
            keys = [token.key for token in islice(scan(resolution.sql, at), 5)] if at >= 0 else []
            while keys[1:2] == ["."]:  # past the schema and the table
                keys = keys[2:]
            if keys[:1] == ["*"]:
                return True
    return False
