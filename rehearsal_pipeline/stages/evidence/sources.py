"""Turn what the user pointed at into a snapshot: a DSN, SQL files, or the catalog alone."""

import logging
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import InstanceOf

from rehearsal_pipeline.model.errors import InvalidInput, InvalidRequest
from rehearsal_pipeline.model.files import MIB, read_bytes
from rehearsal_pipeline.model.records.evidence import ExternalDataset, Gap, Origin
from rehearsal_pipeline.model.records.request import DropRequest, RenameRequest, Request
from rehearsal_pipeline.model.snapshot import Omission, Rows, Snapshot
from rehearsal_pipeline.operations.base import KINDS
from rehearsal_pipeline.postgres.source import Facts, Source, is_dsn
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.sql.files import layouts
from rehearsal_pipeline.sql.files.dump import Dump
from rehearsal_pipeline.sql.files.dump_encoding import decode_dump
from rehearsal_pipeline.sql.files.sections import up_and_down
from rehearsal_pipeline.sql.names import dollar_quote, quote, spell
from rehearsal_pipeline.workspace.settings import Settings

if TYPE_CHECKING:
    from rehearsal_pipeline.catalog.client.connection import Address
    from rehearsal_pipeline.catalog.client.interface import Catalog

log = logging.getLogger(__name__)

MAX_DUMP_BYTES = 512 * MIB
_PORTABLE = ("rename_column", "drop_column")


@dataclass
class SourceContents:
    snapshot: Snapshot
    rows: Rows
    origin: Origin
    source_major: int
    descriptions: list[str]
    live: tuple[Source, Facts] | None = None
    elsewhere: ExternalDataset | None = None
    gaps: list[Gap] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


class MidFile(Settings):
    """Settings for a change that other statements of its migration file precede."""

    file_name: str
    preceding: str  # those statements, which load after the source as a dump would


@dataclass
class Read:
    """The sources as they were read, before any request is applied to them."""

    dump: Dump
    descriptions: list[str]
    live: tuple[Source, Facts] | None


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
    if settings.has_live_catalog:
        from rehearsal_pipeline.catalog.client.server import ServerCatalog

        return ServerCatalog(server_address(settings))
    from rehearsal_pipeline.catalog.client.files import FileCatalog

    return FileCatalog(settings.path(settings.catalog))


def read_sources(settings: Settings) -> Read:
    dump, descriptions = Dump(), []
    dsns = [source for source in settings.source if is_dsn(source)]
    if len(dsns) > 1:
        raise InvalidInput("Give at most one database as a source.")
    live = _read_live(dsns[0], dump) if dsns else None
    if live:
        descriptions.append(f"database {live[1].database} (live)")
    files = [settings.path(source) for source in settings.source if source not in dsns]
    descriptions += [_read_file(file, files, dump) for file in files]
    return Read(dump, descriptions, live)


def _read_file(file: Path, given: list[Path], dump: Dump) -> str:
    """Returns its description. It may be an earlier migration, whose way down has not run."""
    data = read_bytes(file, MAX_DUMP_BYTES)
    has_up_file = layouts.has_up_file(file, given)
    if has_up_file or layouts.is_down_file(file):
        if not has_up_file:
            _doubt(dump, "A down migration", f"{file.name} is given without its up migration")
        return f"{file.name} (a down migration, not loaded)"
    up, _, doubt = up_and_down(decode_dump(data, file), file)
    if doubt:
        _doubt(dump, "An earlier migration", f"{file.name} {doubt}")
    dump.read_whole(file.name, up, is_migration=layouts.is_migration(file))
    return f"{file.name} (recorded)"


def _doubt(dump: Dump, what: str, reason: str) -> None:
    """Either reading of the file could hide a consumer, so this is missing evidence."""
    dump.omissions.append(Omission(where="source", sql=what, reason=reason, kind="include"))


def gather(
    request: Request | None, settings: Settings, catalog: "Catalog | None", usual_major: int | None
) -> SourceContents:
    """`usual_major` is for a source that names no version: the one that an earlier run used."""
    read = settings.read if isinstance(settings, AlreadyRead) else read_sources(settings)
    dump = read.dump if settings.source else Dump()
    descriptions, live, elsewhere = list(read.descriptions), read.live, None
    if live and request:
        _require_readable(request, live[1])
    if not settings.source:
        if catalog is None or request is None:
            raise InvalidInput(
                "There is nothing to read. Give --source (a DSN or a dump) or --catalog, "
                "or set them in rehearsal.toml, which `rehearsal init` writes."
            )
        elsewhere = _rebuild(catalog, request, settings, dump)
    if request and request.detected:
        dump.read("the detected change", _undoing(request))
    named = dump.named_major
    if isinstance(settings, MidFile):
        installed = dict(dump.extensions)
        dump.read(settings.file_name, settings.preceding)
        dump.extensions |= installed  # CREATE EXTENSION IF NOT EXISTS does not move one
        descriptions.append(f"the earlier statements of {settings.file_name}")
    major = named if named in postgresql.SUPPORTED else settings.pg_version or usual_major
    if named and named > postgresql.SUPPORTED[-1] and not major:
        major = postgresql.SUPPORTED[-1]
    major = major or postgresql.default_major()
    inputs = SourceContents(
        snapshot=Snapshot(
            postgres_major=major,
            locale=dump.locale,
            roles=tuple(dump.roles.values()),
            extensions=tuple(dump.extensions.values()),
            steps=tuple(dump.schema),
            omissions=tuple(dump.omissions),
        ),
        rows=Rows(steps=tuple(dump.rows)),
        origin="database" if settings.source else "catalog",
        # A file's header may be stale, and --pg-version then says what the database runs now.
        source_major=named if named and (live or not settings.pg_version) else major,
        descriptions=descriptions,
        live=live,
        elsewhere=elsewhere,
    )
    if named is None:
        inputs.remarks.append(f"The source names no PostgreSQL version, so {major} was used.")
    elif settings.pg_version not in (None, major):
        inputs.remarks.append(f"The source is PostgreSQL {named}, so pg_version was not used.")
    return inputs


def _undoing(request: Request) -> str:
    """Gives the previous schema, whether the source is from before the change or after it."""
    table = quote(request.schema_name or "public", request.table)
    undo = f"ALTER TABLE {table} {KINDS[request.operation].undo_action(request)};"
    handler = (
        "EXCEPTION WHEN undefined_column OR duplicate_column OR feature_not_supported THEN NULL;"
    )
    return "DO " + dollar_quote(f"BEGIN {undo} {handler} END")


def _require_readable(request: Request, facts: Facts) -> None:
    for schema, table in facts.unreadable:
        if table == request.table and request.schema_name in (None, schema):
            raise InvalidInput(
                f"pg_dump cannot read {schema}.{table} as {facts.user}. It needs: GRANT USAGE ON "
                f"SCHEMA {quote(schema)} TO {quote(facts.user)}; GRANT SELECT ON "
                f"{quote(schema, table)} TO {quote(facts.user)}; and the same on the tables that "
                "its keys and consumers use."
            )


def _read_live(dsn: str, dump: Dump) -> tuple[Source, Facts]:
    log.info("Reading the source database")
    source = Source(dsn)
    facts = source.facts()
    supported = postgresql.SUPPORTED
    programs = postgresql.nearest(min(max(facts.major, supported[0]), supported[-1]))
    schema = source.dump_schema(Path(programs.bin, "pg_dump"), facts.unreadable)
    dump.read_whole("pg_dump", schema)
    # Or a consumer that uses one of these would pass for broken already.
    dump.omissions += [
        Omission(
            where="pg_dump",
            sql=f"CREATE TABLE {quote(table)}",
            reason=f"the source's role may not read {schema}.{table}",
        )
        for schema, table in facts.unreadable
    ]
    dump.named_major, dump.locale = facts.major, facts.locale
    dump.roles = {role.name: role for role in facts.roles}
    return source, facts


def _rebuild(
    catalog: "Catalog", request: Request, settings: Settings, dump: Dump
) -> ExternalDataset | None:
    from rehearsal_pipeline.catalog import external_dataset as elsewhere
    from rehearsal_pipeline.catalog import governance, rebuild
    from rehearsal_pipeline.catalog.client import urns

    table, given = (request.schema_name, request.table), request.detected or settings.dataset
    urn, other = None, None
    if not elsewhere.is_elsewhere(given):
        urn = governance.find_dataset(catalog, *table, database=None, given=given)
    if urn is None and (elsewhere.is_elsewhere(given) or not given):
        other = elsewhere.find_elsewhere(catalog, *table, given)
    is_dual_write = isinstance(request, RenameRequest) and request.strategy == "dual_write"
    has_old_type = isinstance(request, DropRequest) and request.was is not None
    if other and (request.operation not in _PORTABLE or is_dual_write or has_old_type):
        raise InvalidRequest(
            f"{request.relation} is on {other.platform}. Outside PostgreSQL, Rehearsal can only "
            "prepare a rename or a drop, with a dbt model."
        )
    statements = (
        elsewhere.stand_in(catalog, other) if other else rebuild.schema_statements(catalog, urn)
    )
    dump.read("catalog", "\n;".join(statements))
    if name := urns.dataset_name(other.urn if other else urn or ""):
        path = f"public, {spell(name.table[0].lower() if other else name.table[0])}"
        dump.locale = dump.locale.model_copy(update={"search_path": path})
    return other
