"""The table `[summary]` of the settings."""

from pydantic import BaseModel, ConfigDict, Field


class SummarySettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    url: str = Field(pattern=r"^https?://[^\s@?#]+$")  # as far as /v1
    model: str = Field(min_length=1)
    timeout: float = Field(default=30, gt=0, le=600)
