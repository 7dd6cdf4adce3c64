"""New tables that get the rows of an old one. They are empty here, and large in production.

PostgreSQL checks a foreign key of such a table by reading all of the parent, which it need not
touch while the table is empty.
"""

import json
from dataclasses import dataclass, field

from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.migration_file import with_inner_statements
from rehearsal_pipeline.sql.tokens import tokenize, words

_VALID_KEYS = """SELECT k.oid, confrelid::int8 FROM pg_catalog.pg_constraint k
    JOIN pg_catalog.pg_class c ON c.oid = conrelid
    WHERE contype = 'f' AND convalidated AND $1::jsonb ? relname"""


@dataclass
class Filled:
    names: set[str] = field(default_factory=set)

    def note(self, sql: str) -> None:
        """Of a statement that has read a whole table."""
        for tokens in map(tokenize, with_inner_statements(sql)):
            keys = [token.key for token in tokens]
            mark = "table" if keys[:1] == ["create"] else "into"
            if mark in keys[:-1]:
                at = keys.index(mark) + 1
                at += 3 if keys[at] == "if" else 0
                at += 2 if keys[at + 1 : at + 2] == ["."] else 0
                self.names.add(tokens[at].name or "")

    def keys(self, session: Session, sql: str) -> set[tuple[int, int]]:
        """Each valid foreign key of theirs with its parent, if the statement may check one."""
        if not (self.names and words(sql) & {"foreign", "validate"}):
            return set()
        rows = session.execute(_VALID_KEYS, [json.dumps(sorted(self.names))])
        return {(int(key or 0), int(parent or 0)) for key, parent in rows}
