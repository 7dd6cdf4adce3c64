"""The transactions that we spell out are those that PostgreSQL's protocol gives."""

import psycopg
import pytest

from rehearsal_pipeline.model.sending import Batch, Script
from rehearsal_pipeline.sql.files.sending import as_sent

NOTE = "INSERT INTO seen VALUES (txid_current())"
INDEX = "CREATE INDEX CONCURRENTLY ON seen (id)"
SCRIPTS = [
    [NOTE, NOTE],
    [INDEX],
    [INDEX, NOTE],
    [NOTE, INDEX],
    ["BEGIN", NOTE, "COMMIT", NOTE, NOTE],
    [NOTE, "BEGIN", NOTE, "COMMIT", INDEX],
    [NOTE, "SAVEPOINT s", NOTE],
    ["LOCK seen", NOTE],
]


def outcome(database, send):
    """The error, and which of the rows that stay were written together."""
    database.execute("DROP TABLE IF EXISTS seen; CREATE TABLE seen (id bigint)")
    state = None
    with psycopg.connect(database.dsn(), autocommit=True, prepare_threshold=None) as connection:
        try:
            send(connection)
        except psycopg.Error as error:
            state = error.sqlstate
    return state, database.execute("SELECT count(*) FROM seen GROUP BY id ORDER BY id")


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("protocol", ["statements", "query", "pipeline"])
def test_they_commit_and_fail_alike(database, protocol, in_transaction):
    for statements in SCRIPTS:
        text = ";\n".join(statements)

        def as_the_tool(connection, statements=statements, text=text):
            if in_transaction:
                connection.execute("BEGIN")
            if protocol == "pipeline":
                with connection.pipeline():
                    [connection.execute(sql) for sql in statements]
            else:
                [connection.execute(sql) for sql in ([text] if protocol == "query" else statements)]
            connection.execute("COMMIT")

        def as_we_do(connection, text=text):
            batch = Batch(in_transaction=in_transaction, protocol=protocol)
            [connection.execute(part.sql) for part in as_sent(Script(text, (batch,)))]

        assert outcome(database, as_we_do) == outcome(database, as_the_tool), statements
