"""The table `[snowflake]` of the settings."""

from pydantic import BaseModel, ConfigDict


class SnowflakeSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    account: str
    user: str
    role: str
