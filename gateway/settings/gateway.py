"""The gateway's own settings: from the command line, then `MUSTER_*` variables, then the file."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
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
    EnvSettingsSource,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from muster.fleet.fleet import Policy
from muster.gateway.settings import variables
from muster.gateway.settings.file import explain, read_settings_file
from muster.gateway.settings.jwts import JwtSettings
from muster.gateway.settings.key_names import with_snake_case_keys
from muster.gateway.settings.top_level import check_top_level
from muster.model.errors import SetupError
from muster.model.limits import Limits
from muster.model.sections import Section
from muster.outbound.allowed_hosts import AllowedHosts
from muster.store.database.postgres.connection import DEFAULT_CONNECTIONS, FEWEST_CONNECTIONS


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


_Words = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
"""A list, or text in which commas or spaces separate its items, as in a variable."""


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


class WebhookSettings(Section):
    allowed_hosts: _Words = ()
    timeout_ms: PositiveInt = 15_000

    @field_validator("allowed_hosts")
    @classmethod
    def _are_hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        AllowedHosts(hosts)
        return hosts


class Settings(Section, BaseSettings):
    """Keyword arguments stand for the file's `gateway` section, so a variable overrides them."""

    model_config = SettingsConfigDict(
        frozen=True,
        extra="forbid",
        env_prefix=variables.PREFIX,
        env_nested_delimiter="_",
        env_nested_max_split=1,
        env_ignore_empty=True,
    )

    database: str = Field("muster.db", repr=False)
    database_connections: int = Field(DEFAULT_CONNECTIONS, ge=FEWEST_CONNECTIONS)
    host: str = "127.0.0.1"
    port: int = Field(8080, ge=0, le=65_535)
    worker_registry: bool = True
    recipients: RecipientSettings = RecipientSettings()
    webhooks: WebhookSettings = WebhookSettings()
    jwt: JwtSettings | None = None
    first_token_file: Path | None = None
    print_first_token: bool = True
    allowed_origins: _Words = ()
    retention_days: float = Field(62, gt=0, le=36_500)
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
        variables.warn_of_ignored(cls)
        return variables.narrowed(EnvSettingsSource(cls), cls.model_fields), init_settings

    @field_validator("log_format", "log_level", mode="before")
    @classmethod
    def _in_any_case(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        return "warning" if value.lower() == "warn" else value.lower()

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
    def load(cls, path: Path | None = None, *, only: Collection[str] = (), **flags: object) -> "Settings":
        """Reads a settings file, if one is given. A flag that is not None overrides everything.

        A command names in `only` the settings that it uses. The rest are not read, and keep their defaults.
        """
        flags = {name: flag for name, flag in flags.items() if flag is not None}
        wanted = [name for name in only or cls.model_fields if name not in flags]
        section = cls._section_of(path) if path else {}
        # An unknown key is kept for its error, since it may be a misspelling of a wanted one.
        # A key with nothing under it, such as `limits:`, is as good as absent.
        in_file = {
            key: value
            for key, value in section.items()
            if value is not None and (key in wanted or key not in cls.model_fields)
        }
        where = f"{path} (or a MUSTER_* variable)" if path else "A MUSTER_* variable"

        class Narrowed(Settings):
            @classmethod
            def settings_customise_sources(cls, *_: Any, **__: Any) -> tuple[PydanticBaseSettingsSource, ...]:
                return variables.narrowed(EnvSettingsSource(cls), wanted), InitSettingsSource(cls, in_file)

        variables.warn_of_ignored(cls)
        try:
            read = Narrowed()
        except ValidationError as error:
            raise explain(error, cls, where, "gateway") from None
        except SettingsError as error:
            raise SetupError(f"{where}: {error}. Give each key a variable of its own.") from None
        given: dict[str, Any] = {name: getattr(read, name) for name in read.model_fields_set}
        variables.refuse_misspelt(cls, [name for name in wanted if name not in given])
        if "database" in wanted and "database" not in given:
            variables.refuse_blank_database(path, is_in_file="database" in section)
        given.update(flags)
        return cls.model_construct(**given)

    @classmethod
    def _section_of(cls, path: Path) -> dict[str, Any]:
        top = read_settings_file(path)
        check_top_level(path, top, cls)
        section = top.get("gateway") or {}
        if not isinstance(section, Mapping):
            raise SetupError(f"{path}: gateway: must hold indented `key: value` lines.")
        section = with_snake_case_keys(cls, section, str(path), "gateway")
        return {str(key): value for key, value in section.items()}

    @property
    def policy(self) -> Policy:
        return Policy(
            worker_registry=self.worker_registry,
            retention=timedelta(days=self.retention_days),
            idle_batch_seconds=self.idle_batch_ms / 1000,
            recipient_poll_seconds=self.recipients.poll_ms / 1000,
            prune_seconds=self.prune_interval_ms / 1000,
            expiry_grace=timedelta(milliseconds=self.expiry_grace_ms),
            webhook_hosts=AllowedHosts(self.webhooks.allowed_hosts),
            webhook_seconds=self.webhooks.timeout_ms / 1000,
        )
