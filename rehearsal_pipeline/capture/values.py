"""Write a statement's bound values into its text."""

from contextlib import closing

from rehearsal_pipeline.capture.protocol import Sent, Value
from rehearsal_pipeline.sandbox.binary_values import BinaryReader
from rehearsal_pipeline.sandbox.server import Server
from rehearsal_pipeline.sandbox.session import OPERATOR
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.names import literal
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.tokens import scan

_BYTEA = 17  # what a driver means by binary data of no type
_BUILT_IN_TYPES = f"""SELECT oid, pg_catalog.format_type(oid, -1) FROM pg_catalog.pg_type
    WHERE oid < {FIRST_USER_OID} AND typtype <> 'p' AND typname <> 'unknown'"""


class Inliner:
    def __init__(self, server: Server) -> None:
        self._server = server
        # Not in a database of the command's: PostgreSQL drops or copies none that is in use.
        self._reader = self._connect("postgres")
        self._types = {int(oid or 0): name for oid, name in self._reader.execute(_BUILT_IN_TYPES)}

    def close(self) -> None:
        self._reader.close()

    def inlined(self, sent: Sent, database: str) -> str | None:
        """None if a value cannot be spelled out."""
        if not sent.values:
            return sent.sql
        spelled = [self._spelled(value, database) for value in sent.values]
        edits = []
        for token in (token for token in scan(sent.sql) if token.kind == "parameter"):
            if (text := spelled[int(token.text[1:]) - 1]) is None:
                return None
            gap = " " if sent.sql[token.end : token.end + 1].isalpha() else ""
            edits.append(Edit(token.start, token.end, text + gap))
        return apply_edits(sent.sql, edits)

    def _spelled(self, value: Value, database: str) -> str | None:
        text = value.content
        if isinstance(text, bytes):
            if value.type_oid < FIRST_USER_OID:
                text = self._reader.text_of(text, value.type_oid or _BYTEA)
            else:
                with closing(self._connect(database)) as reader:
                    text = reader.text_of(text, value.type_oid)
            if text is None:
                return None
        # Without a cast, PostgreSQL infers a literal's type as it did the parameter's.
        name = self._types.get(value.type_oid) if value.is_declared else None
        return f"CAST({literal(text)} AS {name})" if name else literal(text)

    def _connect(self, database: str) -> BinaryReader:
        return BinaryReader(self._server.socket, database, OPERATOR, self._server.timeout)
