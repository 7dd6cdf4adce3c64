"""Settings, from `rehearsal.toml` and `REHEARSAL_*` variables. The environment wins."""

import os
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import (
    BaseSettings,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from rehearsal_pipeline.forge.settings import ForgeSettings
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB, read_text
from rehearsal_pipeline.model.policy import Policy
from rehearsal_pipeline.model.ports import REVIEW_PORT
from rehearsal_pipeline.narrative.settings import SummarySettings
from rehearsal_pipeline.store.bucket import URL
from rehearsal_pipeline.store.leases import LEASE_SECONDS
from rehearsal_pipeline.warehouse.settings import SnowflakeSettings

CONFIG_VARIABLE = "REHEARSAL_CONFIG"
CONFIG_NAME = "rehearsal.toml"
_BASE_URL = re.compile(r"(?ai)https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[\w./~-]*)?")


def is_mcp(catalog: str | None) -> bool:
    """Whether it names DataHub's MCP server, by a command or by a URL."""
    return (catalog or "").startswith(("mcp:", "mcp+"))


def _one_or_many(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # A blank line would name the whole of the project's folder.
    return [line.strip() for line in value.splitlines() if line.strip()]


def _bucket_url(value: str) -> str:
    if not URL.fullmatch(value):
        raise ValueError("it must read s3://BUCKET/PREFIX. For a local folder, set home")
    return value


def _base_url(value: str) -> str:
    if not _BASE_URL.fullmatch(value):
        raise ValueError("it must read http://HOST:PORT or https://HOST, perhaps with a path")
    return value.rstrip("/")


Texts = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_one_or_many)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="REHEARSAL_", env_ignore_empty=True, extra="forbid", frozen=True
    )

    home: str = ".rehearsal"
    store: Annotated[str, AfterValidator(_bucket_url)] | None = None
    lock_lease: float = Field(default=LEASE_SECONDS, ge=3, le=3600)
    dagster_home: str | None = None
    review_url: Annotated[str, AfterValidator(_base_url)] = f"http://127.0.0.1:{REVIEW_PORT}"
    source: Texts = Field(default=(), repr=False)  # a DSN may hold a password
    migrations: str | None = None  # the folder that `check` reads when it gets no argument
    tool: str | None = None
    placeholders: dict[str, str] = Field(default={}, repr=False)
    version_table: str | None = None
    catalog: str | None = None
    catalog_timeout: float = Field(default=30, gt=0)
    dataset: str | None = None
    kafka: dict[str, str] = Field(default={}, repr=False)  # it may hold a password
    kafka_topic: str = "MetadataChangeLog_Versioned_v1"
    schema_registry: str | None = None
    queries: Texts = ()
    dbt: str | None = None
    dbt_adapter: Literal["postgres", "duckdb"] | None = None
    dbt_env: dict[str, str] = {}  # what the project's env_var() calls get
    pg_version: int | None = Field(default=None, ge=13, le=18)
    sample_rows: int = Field(default=0, ge=0, le=10_000)
    count_values_in: Texts = ()
    role: str | None = None  # that the application's queries run as
    accept: Texts = ()  # each as it would follow `-- rehearsal: accept`
    policy: str | None = None
    statement_timeout: float = Field(default=60, gt=0)
    allowed_signers: str = "allowed_signers"
    write_back: bool = False
    webhook: str | None = Field(default=None, repr=False)  # its URL is its secret
    forge: ForgeSettings | None = None
    snowflake: SnowflakeSettings | None = None
    summary: SummarySettings | None = None
    root: Path = Field(default_factory=Path.cwd)  # what relative paths start from

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @field_validator("write_back", "kafka")
    @classmethod
    def _needs_datahub_itself(cls, value: object, info: ValidationInfo) -> object:
        if value and is_mcp(info.data.get("catalog")):
            raise ValueError(
                "DataHub's MCP server can neither keep a record of a proof nor follow the change "
                "log. Remove this setting, or give DataHub's own URL as the catalog"
            )
        return value

    @property
    def has_live_catalog(self) -> bool:
        """Whether it is DataHub's metadata service itself."""
        return "://" in (self.catalog or "") and not is_mcp(self.catalog)

    def review_link(self, change: str) -> str:
        return f"{self.review_url}/changes/{change}"

    def path(self, given: str) -> Path:
        return self.root / Path(given).expanduser()


def config_file() -> Path | None:
    if named := os.environ.get(CONFIG_VARIABLE):
        return Path(named)
    return Path(CONFIG_NAME) if Path(CONFIG_NAME).exists() else None


def _toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(file, MIB))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InvalidInput(f"{file} is not valid TOML: {error}.") from error


def load_policy(settings: Settings) -> Policy:
    if settings.policy is None:
        return Policy()
    file = settings.path(settings.policy)
    values = _toml(file)
    if missing := [name for name in ("name", "version") if name not in values]:
        raise InvalidInput(f"The policy {file} lacks {' and '.join(missing)}.")
    try:
        return Policy.model_validate(values)
    except ValidationError as error:
        where, why = _first_fault(error)
        raise InvalidInput(f"The policy {file} is invalid at {where}: {why}.") from None


def _first_fault(error: ValidationError) -> tuple[str, str]:
    """Not the error's own text, which repeats the value."""
    first = error.errors()[0]
    why = "there is no such key" if first["type"] == "extra_forbidden" else first["msg"]
    return ".".join(map(str, first["loc"])), why.removeprefix("Value error, ")


def _read(file: Path) -> dict[str, Any]:
    values = _toml(file)
    if "require_current_index" in values:
        raise InvalidInput(
            f"{file} sets require_current_index, which is no longer a setting. Delete that line: "
            "a DataHub index of unknown lag always asks for review."
        )
    known = Settings.model_fields.keys() - {"root"}
    for name in values.keys() - known:
        near = get_close_matches(name.lower(), known, n=1)
        hint = f" Did you mean {near[0]}?" if near else ""
        raise InvalidInput(f"{file} has an unknown setting, {name}.{hint}")
    return values | {"root": file.absolute().parent}


def load_settings(file: Path | None) -> Settings:
    try:
        return Settings(**(_read(file) if file else {}))
    except ValidationError as error:
        where, why = _first_fault(error)
        raise InvalidInput(f"The setting {where} is invalid: {why}.") from None
    except SettingsError as error:
        raise InvalidInput(f"A table in the environment must be JSON: {error}.") from None


def load_sealed(file: Path) -> Settings:
    """Settings that the environment cannot redirect, so that a demo touches nothing real."""
    values = {name: tuple(v) if isinstance(v, list) else v for name, v in _read(file).items()}
    return Settings.model_construct().model_copy(update=values | {"forge": None, "snowflake": None})
