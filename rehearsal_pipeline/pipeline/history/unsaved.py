"""Judge a migration that is in no file yet, as the next of the project's."""

from pathlib import Path

from rehearsal_pipeline.migration_tools.detect import ask_which
from rehearsal_pipeline.migration_tools.folder import History, read_histories
from rehearsal_pipeline.migration_tools.single_file import MigrationFile, are_sent_alike, read_file
from rehearsal_pipeline.migration_tools.tool import Migration
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.history import CheckedFile
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.pipeline.check import check_file
from rehearsal_pipeline.pipeline.history.route import migrations_as_source, with_schema
from rehearsal_pipeline.pipeline.history.schema import EarlierSchema
from rehearsal_pipeline.pipeline.history.selection import not_yet_run
from rehearsal_pipeline.pipeline.narrating import narrated
from rehearsal_pipeline.sql.files.sending import cannot_have_run
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.sql.tokens import scan
from rehearsal_pipeline.stages.request.parse import INLINE, migration_file
from rehearsal_pipeline.workspace.settings import Settings


def check_sql(sql: str, down: str | None, settings: Settings) -> tuple[Proof, Migration | None]:
    """With the migration after which it ran. With none, it ran on the source as that stands."""
    sql, histories = without_secrets(sql), _histories(settings)
    if histories:
        file = _as_sent(sql, down, histories, settings)
        _require_unsaved(file.migration, histories[0])
    else:
        file = migration_file(sql, INLINE, down, settings)
    settings, earlier = _after(histories, settings)
    checked = CheckedFile("migration", Path("migration.sql"), check_file(file, settings))
    return narrated([checked], settings)[0].proof, earlier[-1] if earlier else None


def before_the_next(settings: Settings) -> Settings:
    """Settings whose source is the schema that the project's next migration will find."""
    return _after(_histories(settings), settings)[0]


def _histories(settings: Settings) -> list[History]:
    """One for each tool that may run the project's migrations."""
    folder = migrations_as_source(settings)
    folder = folder or (settings.path(settings.migrations) if settings.migrations else None)
    if folder is None or not next(folder.rglob("*.sql"), None):
        return []
    histories = read_histories(folder, settings.tool, settings.placeholders)
    possible = [h for h in histories if not any(cannot_have_run(m.up) for m in h.migrations)]
    return possible or histories


def _as_sent(
    sql: str, down: str | None, histories: list[History], settings: Settings
) -> MigrationFile:
    tools = [history.tool for history in histories]
    path = tools[0].folder / "new.sql"  # so that the tool's own settings are found
    files = [read_file(path, sql, down, tool.name, settings.placeholders) for tool in tools]
    if not are_sent_alike([file.migration for file in files]):
        raise ask_which(tools, Path(path.name))
    return files[0]


def _require_unsaved(new: Migration, history: History) -> None:
    """After itself, one that says IF NOT EXISTS would do nothing, and so pass."""
    tokens = _tokens(new)
    for saved in reversed(history.migrations):
        if tokens and _tokens(saved) == tokens:
            raise InvalidInput(
                f"That is the text of {saved.path}, and would run a second time after it. "
                "Check a migration that is saved by its `path`."
            )


def _tokens(migration: Migration) -> list[str]:
    return [token.text.lower() for token in scan(migration.up.text) if token.text != ";"]


def _after(histories: list[History], settings: Settings) -> tuple[Settings, list[Migration]]:
    if migrations_as_source(settings):
        return with_schema(settings), histories[0].migrations if histories else []
    if not (histories and settings.source):
        return settings, []
    history = histories[0]
    schema, lacking = EarlierSchema(history.tool, settings), history.migrations
    if schema.has_tables:
        if not (versions := schema.versions()):
            return settings, []
        lacking = not_yet_run(history, versions).judged
    schema.start_from(lacking, history.migrations)
    schema.require_loadable()
    return schema.settings(), history.migrations
