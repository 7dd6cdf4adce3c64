"""The three files: all of them from one run, or none."""

from collections.abc import Iterable
from pathlib import Path

from rehearsal_pipeline.migration_tools.psql import FIRST_LINE
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import write_atomically
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.redaction.secrets import MASK, setting_without_secrets, without_secrets

MIGRATION, QUERIES, AFTER = NAMES = ("migration.sql", "queries.sql", "after.sql")
_SHORTEST_SECRET = len("pwd=x")


def clear(out: Path, sources: Iterable[Path]) -> None:
    """Remove an earlier run's files, so that they cannot pass for those of a run that fails."""
    if out.exists() and not out.is_dir():
        raise InvalidInput(f"{out} is not a folder.")
    earlier = [path for name in NAMES if (path := out / name).exists()]
    read = {source.resolve() for source in sources}
    for path in earlier:
        if path.resolve() in read:
            raise InvalidInput(f"{path} is a source, and would be replaced. Give another --out.")
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            if file.read(len(FIRST_LINE)) != FIRST_LINE:
                raise InvalidInput(
                    f"{path} was not written by capture, and would be replaced. Give another --out."
                )
    for path in earlier:
        path.unlink()


def write(out: Path, texts: dict[str, str], password: str) -> None:
    try:
        for name, text in texts.items():
            masked = _without_secrets(text.replace(password, MASK))
            write_atomically(out / name, f"{FIRST_LINE}\n{masked}".encode())
    except BaseException:
        for name in texts:
            (out / name).unlink(missing_ok=True)
        raise


def _without_secrets(text: str) -> str:
    """COPY's rows are no SQL, so each of their fields is read by itself."""
    edits = []
    for statement in script.split(text):
        end = statement.start + len(statement.text)
        edits.append(Edit(statement.start, end, without_secrets(statement.text)))
        if rows := statement.copy_data:
            start = text.index("\n", end) + 1
            masked = "\n".join(map(_row_without_secrets, rows.split("\n")))
            edits.append(Edit(start, start + len(rows), masked))
    return apply_edits(text, edits)


def _row_without_secrets(row: str) -> str:
    return "\t".join(
        setting_without_secrets("", field) if len(field) >= _SHORTEST_SECRET else field
        for field in row.split("\t")
    )
