"""Find where a repository keeps its application's SQL, for the `queries` setting."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.sql.queries.in_code import SourceFile
from rehearsal_pipeline.sql.queries.languages import language_of
from rehearsal_pipeline.sql.queries.recognize import sql_stem
from rehearsal_pipeline.stages.evidence.queries.application import statements_sent
from rehearsal_pipeline.stages.evidence.queries.query_content import (
    CheckedQuery,
    Content,
    ContentReader,
    SqlFile,
)
from rehearsal_pipeline.workspace.repository import files_under

MAX_PLACES = 8
# What is in these does not run beside a migration.
_NOT_DEPLOYED = frozenset({"docs", "doc", "examples", "example", "fixtures", "seeds", "benchmarks"})


def find_queries(root: Path, migrations: Collection[Path] = ()) -> list[Path]:
    """A few folders or files under `root`, each starting with it. Empty if there is no SQL.

    Code that uses an ORM is among them. Left out, it would not even be missing evidence.
    """
    places = _outermost(
        {p for p in _places(root) if not any(map((root / p).is_relative_to, migrations))}
    )
    while len(places) > MAX_PLACES and (depth := max(len(path.parts) for path in places)) > 1:
        places = _outermost({path.parent if len(path.parts) == depth else path for path in places})
    return [root / place for place in sorted(places)] if len(places) <= MAX_PLACES else [root]


def _places(root: Path) -> Iterator[Path]:
    found = dict(_contents(root))
    has_named = any(isinstance(content, SqlFile) and content.named for content in found.values())
    for path, content in found.items():
        folder = path.parent if path.parent.parts else path
        if isinstance(content, SourceFile):
            if content.uses_orm:  # its models are used all over the application
                yield Path(path.parts[0])
            elif content.statements and not (has_named and "by sqlc" in content.text[:200]):
                yield folder
        elif isinstance(content, SqlFile):
            if not content.is_schema and statements_sent(content.text):
                yield folder
        elif isinstance(content, CheckedQuery):
            yield folder
        elif path.suffix == ".prisma":
            yield path


def _contents(root: Path) -> Iterator[tuple[Path, Content]]:
    reader, left_out = ContentReader(), dict[Path, str]()
    for path in files_under(root, left_out):
        name = path.relative_to(root)
        may_have_sql = sql_stem(path.name) or language_of(path) or path.parent.name == ".sqlx"
        # Given by itself, a folder of migrations would be read as queries.
        is_migration = left_out.get(path.parent) == "migrations" or "migrat" in name.parent.name
        is_elsewhere = is_migration or not _NOT_DEPLOYED.isdisjoint(name.parts)
        if (may_have_sql or path.suffix == ".prisma") and not is_elsewhere:
            with suppress(InvalidInput):  # a check says what is wrong with it
                yield name, reader.read(path)[0]


def _outermost(places: set[Path]) -> set[Path]:
    return {path for path in places if places.isdisjoint(path.parents)}
