"""The table `[snowflake]` of the settings."""

import re

from pydantic import BaseModel, ConfigDict, Field, field_validator

from rehearsal_pipeline.model.policy import Tables


class SnowflakeSettings(BaseModel):
    """It has no secret and no host, so a project's file cannot send a password elsewhere."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    account: str
    user: str = Field(min_length=1)
    role: str = Field(min_length=1)
    tables: tuple[str, ...] = Field(min_length=1)  # patterns of DATABASE.SCHEMA.TABLE
    warehouse: str | None = None
    connection: str | None = None  # its name in Snowflake's connections.toml
    # In seconds. To Snowflake, zero means no limit.
    login_timeout: int = Field(default=20, ge=1, le=600)
    statement_timeout: int = Field(default=60, ge=1, le=3600)

    @field_validator("account")
    @classmethod
    def _names_one_account(cls, account: str) -> str:
        # A locator is unique only in its region, so it could not confirm the account.
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*-[A-Za-z][A-Za-z0-9_-]*", account):
            raise ValueError("it must read ORGANIZATION-ACCOUNT, and be no locator or host")
        return account

    @field_validator("tables")
    @classmethod
    def _have_three_parts(cls, tables: tuple[str, ...]) -> tuple[str, ...]:
        if any(table.count(".") != 2 for table in tables):
            raise ValueError("each must read DATABASE.SCHEMA.TABLE, where * matches any name")
        return tables

    def allows(self, table: str) -> bool:
        return Tables(allow=self.tables).allows(table)
