"""A check or a foreign key is added as NOT VALID, and validated in a later transaction."""

from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.rewrites.forms.base import Piece, Replacement, Stalling
from rehearsal_pipeline.rewrites.made import Table
from rehearsal_pipeline.sql.names import spell


def add_constraint(stalling: Stalling) -> Replacement | None:
    action, made = stalling.action, stalling.made.of_kind("c", "f")
    if not (action and action.constraint and made):
        return None
    own = made[0]
    adding = f"{action.head} ADD CONSTRAINT {spell(own.name)} {action.constraint}"
    if own.kind == "f" and own.table.is_partitioned:
        # Before PostgreSQL 18 it cannot be NOT VALID there, but it adopts those of the partitions.
        leaves = (key for key in made if not key.table.is_partitioned)
        pieces = (validated(stalling, key.table, key.name, action.constraint) for key in leaves)
        return Replacement(instead=[*(p for pair in pieces for p in pair), stalling.ours(adding)])
    return Replacement(
        instead=[stalling.ours(f"{adding} NOT VALID")],
        after=[validation(own.table.sql, own.name, stalling.statement.line)],
        names=frozenset({own.name}),
    )


def validate_constraint(stalling: Stalling) -> Replacement | None:
    """It blocks nobody by itself, but the locks of the statements before it are still held."""
    action = stalling.action
    if not (action and action.keys[:2] == ["validate", "constraint"]):
        return None
    name = action.tokens[2].name or ""
    step = Step("transaction", (stalling.statement,), _purpose(name))
    return Replacement(after=[step], names=frozenset({name}))


def validated(stalling: Stalling, table: Table, name: str, definition: str) -> list[Piece]:
    adding = f"ALTER TABLE {table.sql} ADD CONSTRAINT {spell(name)} {definition} NOT VALID"
    return [stalling.ours(adding), validation(table.sql, name, stalling.statement.line)]


def validation(table: str, name: str, line: int | None = None) -> Step:
    statement = Statement(f"ALTER TABLE {table} VALIDATE CONSTRAINT {spell(name)}", line)
    return Step("transaction", (statement,), _purpose(name))


def _purpose(name: str) -> str:
    return f"Check the existing rows against {name}, while reads and writes go on."
