"""Turn what the user pointed at into a snapshot: a DSN, SQL files, or the catalog alone."""

import logging
import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pydantic import InstanceOf

from rehearsal_pipeline.migration_tools import layouts
from rehearsal_pipeline.migration_tools.layouts import up_and_down
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput, InvalidRequest
from rehearsal_pipeline.model.files import STANDARD_INPUT
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import ExternalDataset, Origin
from rehearsal_pipeline.model.records.request import (
    ChangeTypeRequest,
    DropRequest,
    MigrationRequest,
    RenameRequest,
    Request,
)
from rehearsal_pipeline.model.snapshot import Omission, Rows, Snapshot
from rehearsal_pipeline.operations.base import KINDS
from rehearsal_pipeline.postgres.query_log import QueryLog
from rehearsal_pipeline.postgres.source import Source, SourceFacts, is_dsn
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.sandbox.stand_ins.supply import StandIns, snapshot_of
from rehearsal_pipeline.sql.files.dump import Dump
from rehearsal_pipeline.sql.files.dump_encoding import decode_dump
from rehearsal_pipeline.sql.files.migration_file import read_migration
from rehearsal_pipeline.sql.names import dollar_quote, quote, spell
from rehearsal_pipeline.sql.tokens import words
from rehearsal_pipeline.stages.evidence.dump_files import PIPED, sql_in
from rehearsal_pipeline.workspace.settings import Settings, is_mcp

if TYPE_CHECKING:
    from rehearsal_pipeline.catalog.client.connection import Address
    from rehearsal_pipeline.catalog.client.interface import Catalog

log = logging.getLogger(__name__)


class TableNotReadable(InvalidInput):
    """The role that reads the source lacks a grant on the table that is to change."""


class NotOnPostgres(InvalidRequest):
    """The dataset is on another platform, where this change cannot be prepared."""


class LiveSource(NamedTuple):
    database: Source
    facts: SourceFacts


@dataclass
class SourceContents:
    """What is loaded into the sandbox for one request, and where it came from."""

    snapshot: Snapshot
    rows: Rows
    origin: Origin
    source_major: int
    descriptions: list[str]  # `require_same_settings` matches on their text
    live: LiveSource | None = None
    external: ExternalDataset | None = None
    remarks: list[str] = field(default_factory=list)
    row_estimates: dict[str, int] = field(default_factory=dict)  # by qualified name
    stand_ins: StandIns = field(default_factory=StandIns)

    @property
    def query_log(self) -> QueryLog | None:
        return self.live.facts.query_log if self.live else None


@dataclass
class Read:
    """The sources as they were read, before any request is applied to them."""

    dump: Dump
    descriptions: list[str]
    live: LiveSource | None


class AlreadyRead(Settings):
    """Settings whose sources have been read once for many changes, none of them detected."""

    read: InstanceOf[Read]


def server_address(settings: Settings) -> "Address":
    from rehearsal_pipeline.catalog.client.connection import Address

    token = os.environ.get("DATAHUB_GMS_TOKEN", "").strip() or None
    return Address(settings.catalog or "", token, settings.catalog_timeout)


def open_catalog(settings: Settings) -> "Catalog | None":
    if not settings.catalog:
        return None
    log.info("Reading the catalog")
    if is_mcp(settings.catalog):
        return _open_mcp_catalog(settings.catalog, settings.catalog_timeout)
    if settings.has_live_catalog:
        from rehearsal_pipeline.catalog.client.server import ServerCatalog

        return ServerCatalog(server_address(settings))
    from rehearsal_pipeline.catalog.client.files import FileCatalog

    return FileCatalog(settings.path(settings.catalog))


def _open_mcp_catalog(setting: str, timeout: float) -> "Catalog":
    from rehearsal_pipeline.catalog.client.mcp_address import parse_address

    address = parse_address(setting)
    if find_spec("mcp") is None:
        raise EnvironmentFailure("DataHub's MCP server needs an extra: pip install '.[mcp]'.")
    from rehearsal_pipeline.catalog.client.mcp_catalog import McpCatalog

    return McpCatalog(address, timeout)


def read_sources(settings: Settings) -> Read:
    dump = Dump()
    descriptions = []
    dsns = [source for source in settings.source if is_dsn(source)]
    if len(dsns) > 1:
        raise InvalidInput("Give at most one database as a source.")
    if settings.source.count(STANDARD_INPUT) > 1:
        raise InvalidInput("Give standard input, `-`, at most once as a source.")
    live = _read_live(dsns[0], dump) if dsns else None
    if live:
        descriptions.append(f"database {live.facts.database} (live)")
    names = (source for source in settings.source if source not in dsns)
    files = [PIPED if name == STANDARD_INPUT else settings.path(name) for name in names]
    descriptions += [_read_file(file, files, dump) for file in files]
    return Read(dump, descriptions, live)


def _read_file(file: Path, given: list[Path], dump: Dump) -> str:
    """Load a dump or an earlier migration, without its down part, and return its description."""
    data, plain = sql_in(file), _unzipped(file)
    has_up_file = layouts.has_up_file(plain, map(_unzipped, given))
    if has_up_file or layouts.is_down_file(plain):
        if not has_up_file:
            _doubt(dump, "A down migration", message("omitted_lone_down_file", file=file.name))
        return f"{file.name} (a down migration, not loaded)"
    up, _, doubt = up_and_down(decode_dump(data, file), plain)
    if doubt:
        _doubt(
            dump, "An earlier migration", message("file_is_unclear", file=file.name, doubt=doubt)
        )
    dump.read_whole(file.name, up, is_migration=layouts.is_migration(plain))
    return f"{file.name} (recorded)"


def _unzipped(file: Path) -> Path:
    return file.with_suffix("") if file.suffix.lower() == ".gz" else file


def _doubt(dump: Dump, what: str, reason: Message) -> None:
    """Either reading of the file could hide a consumer, so this is missing evidence."""
    dump.omissions.append(Omission(where="source", sql=what, reason=reason, kind="include"))


def gather(
    request: Request | None, settings: Settings, catalog: "Catalog | None", usual_major: int | None
) -> SourceContents:
    """`usual_major` is for a source that names no version: the one that an earlier run used."""
    read = settings.read if isinstance(settings, AlreadyRead) else read_sources(settings)
    dump = read.dump if settings.source else Dump()
    descriptions = list(read.descriptions)
    if read.live and request:
        _require_readable(request, read.live.facts)
    external = None
    if not settings.source:
        if catalog is None or request is None:
            raise InvalidInput(
                "There is nothing to read. Give --source (a DSN or a dump) or --catalog, "
                "or set them in rehearsal.toml, which `rehearsal init` writes."
            )
        external = _rebuild_from_catalog(catalog, request, settings, dump)
    if request and request.detected:
        dump.read("the detected change", _undoing(request))
    named = dump.named_major
    major = _sandbox_major(named, settings.pg_version or usual_major)
    remarks = []
    if named is None and not settings.pg_version:
        remarks.append(f"The source names no PostgreSQL version, so {major} was used.")
    elif named and settings.pg_version not in (None, major):
        remarks.append(f"The source is PostgreSQL {named}, so pg_version was not used.")
    if is_mcp(settings.catalog):
        remarks.append(
            "DataHub's MCP server shows no links, no assertion that passes, and no draft of a "
            "document. None of those adds to the risk."
        )
    snapshot, stand_ins = snapshot_of(dump, major, _sql_of(request), is_live=bool(read.live))
    return SourceContents(
        snapshot=snapshot,
        rows=Rows(steps=tuple(dump.rows)),
        origin="database" if settings.source else "catalog",
        # A file's header may be stale, and --pg-version then says what the database runs now.
        source_major=named if named and (read.live or not settings.pg_version) else major,
        descriptions=descriptions,
        live=read.live,
        external=external,
        remarks=remarks,
        row_estimates=read.live.facts.row_estimates if read.live else dump.row_estimates,
        stand_ins=stand_ins,
    )


def _sql_of(request: Request | None) -> str:
    """Enough of it to show what it needs from a platform, and what it changes there."""
    if isinstance(request, MigrationRequest):
        return request.up
    return f"ALTER TABLE {quote(request.schema_name or 'public', request.table)}" if request else ""


def _sandbox_major(of_source: int | None, preferred: int | None) -> int:
    if of_source and of_source in postgresql.SUPPORTED:
        return of_source
    if preferred:
        return preferred
    if of_source and of_source > postgresql.SUPPORTED[-1]:
        return postgresql.SUPPORTED[-1]
    return postgresql.default_major()


def _undoing(request: Request) -> str:
    """SQL that undoes a detected change, and does nothing to a source from before the change."""
    table = quote(request.schema_name or "public", request.table)
    undo = f"ALTER TABLE {table} {KINDS[request.operation].undo_action(request)};"
    handler = (
        "EXCEPTION WHEN undefined_column OR duplicate_column OR feature_not_supported THEN NULL;"
    )
    return "DO " + dollar_quote(f"BEGIN {undo} {handler} END")


def _require_readable(request: Request, facts: SourceFacts) -> None:
    is_migration = isinstance(request, MigrationRequest)
    named = words(request.up) if isinstance(request, MigrationRequest) else {request.table}
    for schema, table in facts.unreadable:
        path = {part.strip(' "') for part in facts.locale.search_path.split(",")}
        is_in_schema = (
            schema in named | path if is_migration else request.schema_name in (None, schema)
        )
        if table in named and is_in_schema:
            raise TableNotReadable(
                f"pg_dump cannot read {schema}.{table} as {facts.user}. It needs: GRANT USAGE ON "
                f"SCHEMA {quote(schema)} TO {quote(facts.user)}; GRANT SELECT ON "
                f"{quote(schema, table)} TO {quote(facts.user)}; and the same on the tables that "
                "its keys and consumers use."
            )


def _read_live(dsn: str, dump: Dump) -> LiveSource:
    log.info("Reading the source database")
    source = Source(dsn)
    facts = source.facts()
    supported = postgresql.SUPPORTED
    programs = postgresql.nearest(min(max(facts.major, supported[0]), supported[-1]))
    schema = source.dump_schema(Path(programs.bin, "pg_dump"), facts.unreadable)
    dump.read_whole("pg_dump", schema)
    # Without these, a consumer of an unreadable table would pass for already broken.
    dump.omissions += [
        Omission(
            where="pg_dump",
            sql=f"CREATE TABLE {quote(table)}",
            reason=message("omitted_unreadable", table=f"{schema}.{table}"),
        )
        for schema, table in facts.unreadable
    ]
    dump.named_major, dump.locale = facts.major, facts.locale
    dump.roles = {role.name: role for role in facts.roles}
    return LiveSource(source, facts)


def _rebuild_from_catalog(
    catalog: "Catalog", request: Request, settings: Settings, dump: Dump
) -> ExternalDataset | None:
    """Load the catalog's tables into `dump`. Returns the dataset, if it is not on PostgreSQL."""
    from rehearsal_pipeline.catalog import external_dataset, governance, rebuild
    from rehearsal_pipeline.catalog.client import urns

    table = (request.schema_name, request.table)
    if isinstance(request, MigrationRequest):  # its first ALTER TABLE shows the database
        actions = (action for part in read_migration(request.up) for action in part.actions)
        table = next(((action.schema, action.table) for action in actions), (None, ""))
    given = request.detected or settings.dataset
    urn = external = None
    if external_dataset.is_elsewhere(given):
        external = external_dataset.find_elsewhere(catalog, *table, given)
    else:
        urn = governance.find_dataset(catalog, *table, database=None, given=given)
        if urn is None and not given:
            external = external_dataset.find_elsewhere(catalog, *table, given)
    if external and not _needs_only_a_view(request, external):
        raise NotOnPostgres(
            f"{'.'.join(filter(None, table))} is on {external.platform}. Outside PostgreSQL, "
            "Rehearsal can only prepare a rename or a drop, with a dbt model. On Snowflake it "
            "can also prepare a change of type in that way."
        )
    if external:
        urn = external.urn
        script = "\n;".join(external_dataset.stand_in(catalog, external))
    else:
        script = "\n;".join(rebuild.schema_statements(catalog, urn))
    dump.read("catalog", script)
    if name := urns.dataset_name(urn or ""):
        schema = name.table[0].lower() if external else name.table[0]
        dump.locale = dump.locale.model_copy(update={"search_path": f"public, {spell(schema)}"})
    return external


def _needs_only_a_view(request: Request, external: ExternalDataset) -> bool:
    """A dbt model can stand for that view on any platform."""
    if isinstance(request, RenameRequest):
        return request.strategy == "view"
    if isinstance(request, ChangeTypeRequest):  # only there can its values be counted
        is_planned = request.strategy == "view" and request.was is None
        return is_planned and external.platform == "snowflake"
    return isinstance(request, DropRequest) and request.was is None
