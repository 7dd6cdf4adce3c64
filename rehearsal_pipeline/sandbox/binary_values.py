"""Have the server spell out a value that a client sent in binary."""

from rehearsal_pipeline.sandbox.session import Session


class BinaryReader(Session):
    def text_of(self, value: bytes, type_oid: int) -> str | None:
        """None if it is no value of that type, or the type is gone."""
        with self._guarded():
            self._connection.send_query_params(b"SELECT $1", [value], [type_oid], [1])
            self._connection.set_single_row_mode()
            reply = self._collect()
        return reply.rows[0][0] if reply.rows else None
