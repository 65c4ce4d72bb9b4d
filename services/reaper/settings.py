"""The reaper service's own settings."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class ReaperSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="RINGKEEPER_REAPER_", frozen=True, env_ignore_empty=True
    )

    poll_seconds: float = Field(30, gt=0)  # between readings of keyspaces, schedules and runs
