"""Settings, from the environment or a `.env` file in the working folder."""

import io
import os
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from dotenv import load_dotenv
from dotenv.parser import parse_stream
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from hearth.errors import HearthError

_from_the_file: set[str] = set()


def http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it should be a URL that starts with http:// or https://")
    return url.rstrip("/")


def _postgres_url(url: SecretStr) -> SecretStr:
    scheme, _, rest = url.get_secret_value().partition("://")
    if scheme not in ("postgres", "postgresql", "postgresql+asyncpg"):
        raise ValueError("it should look like postgresql://USER:PASSWORD@HOST:5432/DATABASE")
    return SecretStr(f"postgresql://{rest}")


def _host_and_port(address: str) -> str:
    if not re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}", address):
        raise ValueError("it should be a host and a port, like temporal.example.com:7233")
    return address


def _token(secret: SecretStr) -> SecretStr:
    token = secret.get_secret_value().strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError("it holds a character that no token has, so copy it again")
    return SecretStr(token)


def _full_path(path: Path) -> Path:
    try:
        return path.expanduser().resolve()
    except RuntimeError:
        raise ValueError("it names the home folder of a user who does not exist") from None


def _origin(url: str) -> str:
    if any(urlsplit(url)[2:]):
        raise ValueError("it should have no path, like https://hearth.example.com")
    return url.lower()


def _names(given: object) -> object:
    return tuple(filter(None, re.split(r"[\s,;]+", given))) if isinstance(given, str) else given


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_names)]
HttpUrl = Annotated[str, AfterValidator(http_url)]
Token = Annotated[SecretStr, AfterValidator(_token)]
FullPath = Annotated[Path, AfterValidator(_full_path)]


class EnvironmentSettings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True, str_strip_whitespace=True)


class Settings(EnvironmentSettings):
    """Each is explained in `.env.example`."""

    model_config = SettingsConfigDict(env_prefix="HEARTH_")

    home: FullPath = Field(default_factory=lambda: platformdirs.user_data_path("hearth"))
    cache: FullPath = Field(default_factory=lambda: platformdirs.user_cache_path("hearth"))
    host: str = "127.0.0.1"
    port: int = Field(default=8274, ge=0, le=65535)
    database_url: Annotated[SecretStr, AfterValidator(_postgres_url)] | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    traces_url: HttpUrl | None = None
    traces_authorization: Token | None = None
    traces_with_text: bool = False

    public_url: Annotated[HttpUrl, AfterValidator(_origin)] | None = None
    sign_in_hours: float = Field(default=12, gt=0, le=24 * 90)
    oidc_issuer: HttpUrl | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: Token | None = None
    oidc_operators: Names = ()

    model: str | None = None
    other_models: Names = ()
    model_base_url: HttpUrl | None = None
    model_api_key: Token | None = None
    litellm_config: FullPath | None = None
    model_timeout: float = Field(default=60, gt=0, le=3600)

    embedding_model: str = "local/Xenova/all-MiniLM-L6-v2"
    describe_images: bool = True
    speech_model: str = "base"

    context_tokens: int = Field(default=4000, ge=500, le=1_000_000)
    answer_tokens: int = Field(default=4000, ge=16, le=100_000)
    daily_tokens: int = Field(default=5_000_000, ge=0, le=10**15)

    policy_model: FullPath | None = None
    openfga_url: HttpUrl | None = None
    openfga_token: Token | None = None
    openfga_store: str | None = Field(default=None, pattern="^[0-7][0-9A-HJKMNP-TV-Z]{25}$")
    audit_key: Token | None = Field(default=None, min_length=32)
    constitution: FullPath | None = None

    mcp_config: FullPath | None = None
    searxng_url: HttpUrl | None = None
    tool_timeout: float = Field(default=60, gt=0, le=3600)
    approval_minutes: float = Field(default=60, gt=0, le=60 * 24 * 30)

    task_steps: int = Field(default=25, ge=2, le=1000)
    task_minutes: float = Field(default=15, gt=0, le=24 * 60)
    task_tokens: int = Field(default=300_000, ge=1, le=10**15)
    task_wait_days: float = Field(default=7, gt=0, le=365)
    tasks_at_once: int = Field(default=32, ge=0, le=1000)
    temporal_address: Annotated[str, AfterValidator(_host_and_port)] | None = None
    temporal_namespace: str = "default"
    temporal_api_key: Token | None = None
    temporal_tls: bool = False
    temporal_tls_ca: FullPath | None = None
    temporal_tls_cert: FullPath | None = None
    temporal_tls_key: FullPath | None = None

    ambient_wait_seconds: float = Field(default=120, ge=0, le=24 * 3600)

    session_minutes: float = Field(default=60, gt=0, le=60 * 24 * 30)

    letta_url: HttpUrl | None = None
    letta_token: Token | None = None
    letta_embedding: str | None = None

    stale_hours: float = Field(default=24, ge=0.01, le=24 * 365)
    backfill_messages: int = Field(default=2000, ge=1)

    @model_validator(mode="after")
    def _model_settings_agree(self) -> Self:
        if self.model is None and (self.model_base_url or self.litellm_config or self.other_models):
            raise ValueError("HEARTH_MODEL is not set, so hearth cannot tell which model to ask for")
        if self.model_base_url and self.litellm_config:
            raise ValueError("HEARTH_MODEL_BASE_URL and HEARTH_LITELLM_CONFIG are two routes to a model: set only one")
        return self

    @model_validator(mode="after")
    def _temporal_settings_agree(self) -> Self:
        if not self.temporal_address and any(
            name.startswith("temporal_") for name in self.model_dump(exclude_defaults=True)
        ):
            raise ValueError("HEARTH_TEMPORAL_ADDRESS is not set, and the other HEARTH_TEMPORAL settings need it")
        if bool(self.temporal_tls_cert) != bool(self.temporal_tls_key):
            raise ValueError("HEARTH_TEMPORAL_TLS_CERT and HEARTH_TEMPORAL_TLS_KEY go together: set both")
        return self

    @model_validator(mode="after")
    def _oidc_settings_agree(self) -> Self:
        needed = self.oidc_issuer, self.oidc_client_id, self.oidc_client_secret
        if (any(needed) or self.oidc_operators) and not all(needed):
            raise ValueError("HEARTH_OIDC_ISSUER, HEARTH_OIDC_CLIENT_ID and HEARTH_OIDC_CLIENT_SECRET go together")
        return self

    @model_validator(mode="after")
    def _letta_settings_agree(self) -> Self:
        if not self.letta_url and (self.letta_token or self.letta_embedding):
            raise ValueError("HEARTH_LETTA_URL is not set, and the other HEARTH_LETTA settings need it")
        return self

    @property
    def models(self) -> list[str]:
        """Those that a channel may choose from, the default first."""
        return list(dict.fromkeys([self.model, *self.other_models])) if self.model else []

    def for_each_model(self) -> list[Self]:
        """Without an address, HEARTH_MODEL_API_KEY is for HEARTH_MODEL's provider, and must not go to another."""
        own_key = {} if self.model_base_url else {"model_api_key": None}
        others = [self.model_copy(update={"model": name, **own_key}) for name in self.models[1:]]
        return [self, *others] if self.model else []

    @property
    def has_known_url(self) -> bool:
        """With port 0, only the server knows where it listens."""
        return bool(self.port or self.public_url)

    @property
    def console_url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return self.public_url or f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def ambient_wait(self) -> timedelta:
        return timedelta(seconds=self.ambient_wait_seconds)

    @property
    def stale_after(self) -> timedelta:
        return timedelta(hours=self.stale_hours)


def all_or_none(settings: EnvironmentSettings, *needed: str) -> None:
    """For a validator: a platform that is half set up is a mistake."""
    missing = [name for name in needed if not getattr(settings, name)]
    if 0 < len(missing) < len(needed):
        names = " and ".join(f"{settings.model_config['env_prefix']}{name}".upper() for name in missing)
        raise ValueError(f"{names} {'is' if len(missing) == 1 else 'are'} not set")


def read[AnySettings: EnvironmentSettings](kind: type[AnySettings]) -> AnySettings:
    """Read one group of settings. An error names the setting and never repeats its value, which may be a secret."""
    try:
        return kind()
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            reason = fault["msg"].removeprefix("Value error, ").replace("Input", "it")
            name = f"{kind.model_config['env_prefix']}{fault['loc'][0]}".upper() if fault["loc"] else None
            if fault["type"] == "missing":
                faults.append(f"{name} is not set.")
            else:
                faults.append(f"{name} is not valid: {reason}." if name else f"{reason}.")
        raise HearthError(
            " ".join(faults), "Correct it in .env or the environment; .env.example explains it."
        ) from None


def read_text(path: Path) -> str:
    """A file that an operator wrote."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise HearthError(f"{path} is not UTF-8 text.", "Save it again as UTF-8.") from None
    except OSError as error:
        raise HearthError(f"{path} cannot be read: {error.strerror}.", "Check its name, owner and mode.") from None


def parse_yaml(source: str, path: Path | None, fix: str) -> Any:
    import yaml

    try:
        return yaml.safe_load(source)
    except RecursionError:
        raise HearthError(f"{path} is nested too deeply.", fix) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # the others for such as 2027-13-01
        mark = getattr(error, "problem_mark", None)
        raise HearthError(f"{path} is not valid YAML{f' at line {mark.line + 1}' if mark else ''}.", fix) from None


def load_env_file(path: Path = Path(".env")) -> None:
    """Copy the file into the environment, where model providers look for their keys. The environment wins."""
    if not path.is_file():
        return
    text = read_text(path)
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        if binding.error or "\0" in source or (binding.key and binding.value is None):
            line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
            raise HearthError(f"Line {line} of {path} is not a setting.", "Write it as NAME=value, or start it with #.")
    given = set(os.environ)
    load_dotenv(stream=io.StringIO(text))
    _from_the_file.update(os.environ.keys() - given)


def environment_as_given() -> dict[str, str]:
    """For a command that is to read the file afresh."""
    return {name: value for name, value in os.environ.items() if name not in _from_the_file}


def forget_env_file() -> None:
    while _from_the_file:
        del os.environ[_from_the_file.pop()]


def unknown_names() -> list[str]:
    """Variables that look like hearth's but are not: most likely typing mistakes."""
    known = {f"HEARTH_{name}".upper() for name in [*Settings.model_fields, "token"]}  # `hearth mcp` reads that
    return sorted(name for name in os.environ if name.upper().startswith("HEARTH_") and name.upper() not in known)
