"""Statements that stand for the objects on a table."""

import re

from rehearsal_pipeline.sandbox.schema import Attachment, Relation
from rehearsal_pipeline.sql.names import quote


def evaluating(attached: Attachment, table: Relation) -> str | None:
    """A statement in which PostgreSQL evaluates the object."""
    if attached.definition.startswith(("UNIQUE", "PRIMARY KEY", "CREATE UNIQUE")):
        numbers = (number for oid, number in attached.columns if oid == table.oid)
        keys = attached.expression or ", ".join(quote(a.name) for a in table.numbered(numbers))
        return f"SELECT FROM {table.quoted} GROUP BY {keys}" if keys else None
    if attached.kind != "rule":
        return f"SELECT {attached.expression} FROM {table.quoted}" if attached.expression else None
    event = re.search(r"\bON (INSERT|UPDATE|DELETE) TO\b", attached.definition)
    column = quote(table.attributes[-1].name)
    statements = {
        "INSERT": f"INSERT INTO {table.quoted} DEFAULT VALUES",
        "UPDATE": f"UPDATE {table.quoted} SET {column} = DEFAULT",
        "DELETE": f"DELETE FROM {table.quoted}",
    }
    return statements[event[1]] if event else None
