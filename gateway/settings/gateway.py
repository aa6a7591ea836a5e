"""The gateway's own settings: from the command line, then `MUSTER_*` variables, then the file."""

import logging
import os
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    HttpUrl,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from muster.fleet.fleet import Policy
from muster.gateway.settings.file import explain, read_settings_file
from muster.gateway.settings.jwts import JwtSettings
from muster.gateway.settings.spelling import respelled, variables_of
from muster.model.errors import SetupError
from muster.model.limits import Limits
from muster.model.sections import Section

log = logging.getLogger(__name__)


class RecipientSettings(Section):
    url: HttpUrl | None = None
    token: SecretStr | None = None
    source: str | None = None
    timeout_ms: PositiveInt = 1_000
    poll_ms: PositiveInt = 2_000

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.url and self.source:
            raise ValueError("`url` and `source` each name a directory. Remove one")
        return self


class Settings(Section, BaseSettings):
    """Keyword arguments stand for the file's `gateway` section, so a variable overrides them."""

    model_config = SettingsConfigDict(
        frozen=True,
        extra="forbid",
        env_prefix="MUSTER_",
        env_nested_delimiter="_",
        env_nested_max_split=1,
        env_ignore_empty=True,
    )

    database: str = Field("muster.db", repr=False)
    host: str = "127.0.0.1"
    port: int = Field(8080, ge=0, le=65_535)
    worker_registry: bool = True
    recipients: RecipientSettings = RecipientSettings()
    jwt: JwtSettings | None = None
    first_token_file: Path | None = None
    print_first_token: bool = True
    allowed_origins: Annotated[tuple[str, ...], NoDecode] = ()
    retention_days: float = Field(30, gt=0, le=36_500)
    prune_interval_ms: PositiveInt = 60_000
    idle_batch_ms: PositiveInt = 30_000
    expiry_grace_ms: NonNegativeInt = 10_000
    shutdown_grace_ms: NonNegativeInt = 10_000
    public_metrics: bool = False
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    limits: Limits = Limits()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        _warn_of_ignored_variables()
        return env_settings, init_settings

    @field_validator("allowed_origins", mode="before")
    @classmethod
    def _split_origins(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("allowed_origins")
    @classmethod
    def _as_browsers_send_them(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        cleaned = tuple(origin.lower().removesuffix("/") for origin in origins)
        for origin in cleaned:
            scheme, _, host = origin.partition("://")
            if origin != "*" and not (scheme.isalpha() and host and "/" not in host):
                raise ValueError(
                    f"{origin!r} is not an origin. Write it as https://host[:port], or `*` for all"
                )
        return cleaned

    @classmethod
    def load(cls, path: Path | None = None, **flags: object) -> Self:
        """Reads a settings file, if one is given. A flag that is not None overrides everything."""
        section = (read_settings_file(path).get("gateway") if path else None) or {}
        where = f"{path} (or a MUSTER_* variable)" if path else "A MUSTER_* variable"
        if not isinstance(section, Mapping):
            raise SetupError(f"{path}: gateway: must hold indented `key: value` lines.")
        section = respelled(cls, section, str(path), "gateway")
        # A key with nothing under it, such as `limits:`, is as good as absent.
        given: dict[str, Any] = {str(key): value for key, value in section.items() if value is not None}
        try:
            settings = cls(**given)
        except ValidationError as error:
            raise explain(error, cls, where, "gateway") from None
        except SettingsError as error:
            raise SetupError(f"{where}: {error}. Give each key a variable of its own.") from None
        return settings.model_copy(update={name: flag for name, flag in flags.items() if flag is not None})

    @property
    def policy(self) -> Policy:
        return Policy(
            worker_registry=self.worker_registry,
            retention=timedelta(days=self.retention_days),
            idle_batch_seconds=self.idle_batch_ms / 1000,
            recipient_poll_seconds=self.recipients.poll_ms / 1000,
            prune_seconds=self.prune_interval_ms / 1000,
            expiry_grace=timedelta(milliseconds=self.expiry_grace_ms),
        )


def _warn_of_ignored_variables() -> None:
    known = {"MUSTER_CONFIG", *variables_of(Settings, "MUSTER")}
    for name, value in os.environ.items():
        if name.upper() == "MUSTER_FIRST_TOKEN":
            log.warning("%s is ignored. Put the token in a file that MUSTER_FIRST_TOKEN_FILE names.", name)
        elif not value and name.upper() in known:
            log.warning("%s is empty, so it is ignored.", name)
