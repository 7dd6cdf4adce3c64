"""Ordinary statements, sent to a real server so that its log has them as it normalises them."""

from support.project import DATA

SCHEMA = (DATA / "normalised" / "schema.sql").read_text()
STATEMENTS = [
    line
    for line in (DATA / "normalised" / "statements.sql").read_text().splitlines()
    if not line.startswith("--")
]


def send(database, statements):
    """A comment after a statement lists the types with which a driver sends its parameters."""
    with database.connect() as connection:
        for line in statements:
            sql, _, types = line.partition("; -- ")
            names = types.split(", ") if types else []
            lookup = "SELECT to_regtype(%s)::oid"
            oids = [connection.execute(lookup, [name]).fetchone()[0] for name in names]
            result = connection.pgconn.exec_params(sql.encode(), [None] * len(oids), oids)
            assert not result.error_message, (sql, result.error_message)
