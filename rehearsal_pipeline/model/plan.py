"""What an operation compiles to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    plain: str  # the ALTER TABLE that the migration avoids
    migration: str
    validate: str
    rollback: str
    dbt_files: dict[str, str]
    limits: tuple[str, ...]
    steps: tuple[str, ...]  # the order in which a team deploys
