"""The `PROTEGE_*` and `MAIL_*` settings, validated once at start-up."""

import os
import re
from base64 import b64decode
from collections.abc import Mapping
from difflib import get_close_matches
from ipaddress import ip_address, ip_network
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from cryptography.hazmat.primitives.serialization import load_der_public_key
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from protege.base import addresses
from protege.base.config_types import Count, WebUrl, checked_key, remedy_for, url
from protege.base.imap_config import Address, MailboxAddress, Mailboxes
from protege.base.price_config import Prices
from protege.base.provider_config import (
    DEFAULT,
    ApiKey,
    ApiName,
    ContextWindow,
    ModelSettings,
    Providers,
    ProviderSettings,
)
from protege.errors import ConfigurationError

_MIB = 2**20
_OPENAI_APIS = (None, "chat", "responses")
_MIN_SECRET_LENGTH = 24


def _patterns(value: object) -> list[str]:
    patterns = [value] if isinstance(value, str) else value
    if isinstance(patterns, list | tuple | set) and all(isinstance(p, str) for p in patterns):
        return addresses.parse_patterns(patterns)
    raise ValueError("Give a list of patterns, or one string with commas between them.")


def _split_list(value: object) -> object:
    return list(filter(str.strip, re.split(r"[,;]", value))) if isinstance(value, str) else value


def _dns_server(value: object) -> tuple[str, int]:
    try:
        where = urlsplit(f"//{value}".replace(" ", ""))
        return str(ip_address(where.hostname or "")), where.port or 53
    except ValueError:
        raise ValueError("Give an IP address and a port, as 127.0.0.1:53 or [::1]:53.") from None


def _host_or_network(text: str) -> str:
    """Return a host's name in lower case, or a network with its prefix length."""
    try:
        return str(ip_network(text.strip("[]"), strict=False))
    except ValueError:
        if re.fullmatch(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*", name := text.lower().rstrip(".")):
            return name
    raise ValueError("Give host names or networks with no port, as wiki.corp.example, 10.1.0.0/16.")


def _trusted_servers(value: object) -> dict[str, str]:
    if isinstance(value, str):
        value = dict(pair.partition("=")[::2] for pair in re.split(r"[,;]", value) if pair.strip())
    pairs = value.items() if isinstance(value, Mapping) else [("", "")]
    servers = {str(way).strip().lower(): str(name).strip().lower() for way, name in pairs}
    if not all(way and re.fullmatch(r"[\w.-]+", name) for way, name in servers.items()):
        raise ValueError("Name a server for each ingress: imap=mx.google.com, smtp=mx.example.com.")
    return servers


def _secret(text: str) -> str:
    if len(checked_key(text)) < _MIN_SECRET_LENGTH or len(set(text)) < 6:
        raise ValueError(
            f"It could be guessed. Give {_MIN_SECRET_LENGTH} or more random characters: "
            "the provider's key, or one from `openssl rand -hex 24`."
        )
    return text


def public_key(text: str) -> EllipticCurvePublicKey:
    """Load an ECDSA public key from base64, as SendGrid gives it, or from PEM."""
    try:
        key = load_der_public_key(b64decode(re.sub(r"-----[A-Z ]+-----", "", text)))
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, EllipticCurvePublicKey):
        raise ValueError("It is not an ECDSA key. Copy public_key from the security policy.")
    return key


def _public_key(text: str) -> str:
    public_key(text)
    return text


RedisUrl = Annotated[str, url("redis://", "rediss://", "unix://", like="redis://localhost:6379/0")]
Addresses = Annotated[list[Address], BeforeValidator(_split_list)]
Hosts = Annotated[
    list[Annotated[str, AfterValidator(_host_or_network)]], BeforeValidator(_split_list)
]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
Secret = Annotated[Annotated[str, AfterValidator(_secret)] | None, Field(repr=False)]
Patterns = Annotated[list[str], BeforeValidator(_patterns)]


class _Section(BaseModel):
    """The keys of `app.config` that share a prefix. Text from the environment is converted."""

    model_config = ConfigDict(frozen=True, protected_namespaces=(), str_strip_whitespace=True)
    prefix: ClassVar[str]

    @classmethod
    def read(cls, config: Mapping[str, Any], **defaults: object) -> Self:
        given = {
            name: value
            for name in cls.model_fields
            if (value := config.get(cls.prefix + name.upper())) not in (None, "")
        }
        try:
            return cls.model_validate(defaults | given)
        except ValidationError as error:
            raise ConfigurationError("\n".join(map(cls._explain, error.errors()))) from None

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        # The value stays out of the text: it may be a key or hold a password.
        remedy = remedy_for(problem)
        if not problem["loc"]:
            return remedy
        remedy += "" if remedy.endswith((".", "?")) else "."
        return f"{cls.prefix}{problem['loc'][0].upper()} is wrong. {remedy}"


class Settings(_Section):
    """The `PROTEGE_*` settings. docs/settings.md explains each."""

    prefix = "PROTEGE_"

    api: ApiName | None = None
    api_key: ApiKey = None
    base_url: WebUrl | None = None
    region: str | None = None
    model: str = "gpt-5.4-mini"
    model_settings: ModelSettings = {}
    multimodal: bool = True
    context_window: ContextWindow | None = None
    providers: Providers = {}
    embedding_model: str | None = None
    embedding_provider: Annotated[str, AfterValidator(str.lower)] = DEFAULT
    prices: Prices = {}
    model_timeout: Seconds = 300
    max_turns: Count = 20
    tracing: bool = False

    console_address: MailboxAddress = "console@protege.invalid"
    recursion_limit: Count = 50
    allow: Patterns = []
    deny: Patterns = []
    staff: Patterns = []
    max_runs_per_sender_hour: Count = 30
    stamped_by: Annotated[dict[str, str], BeforeValidator(_trusted_servers)] = {}
    max_file_bytes: Count = 10 * _MIB
    max_total_file_bytes: Count = 25 * _MIB
    max_files: Annotated[int, Field(ge=0)] = 20
    relay_timeout: Seconds = 60
    relay_connections: Count | None = None
    mailboxes: Mailboxes = []
    storage_url: str | None = None
    dns_server: Annotated[tuple[str, int], BeforeValidator(_dns_server)] | None = None
    private_hosts: Hosts = []

    webhook_token: Secret = None
    postmark_password: Secret = None
    mailgun_signing_key: Secret = None
    sendgrid_password: Secret = None
    sendgrid_public_key: Annotated[str, AfterValidator(_public_key)] | None = None

    redis_url: RedisUrl | None = None
    embedded_worker: bool = True
    concurrency: Count = 32
    lease_seconds: Seconds = 20

    alert_to: Addresses = []
    alert_minutes: Count = 15
    console_url: WebUrl | None = None
    keep_raw_mail_days: Count | None = None
    keep_traces_days: Count | None = None
    keep_threads_days: Count | None = None

    console_notice: str | None = None
    assets_url: Annotated[str, url("/", "https://", "http://", like="/static/js")] | None = None

    @model_validator(mode="after")
    def _has_a_model_of_its_api(self) -> Self:
        if self.api not in _OPENAI_APIS and "model" not in self.model_fields_set:
            raise ValueError(f"PROTEGE_API is {self.api}. Set PROTEGE_MODEL to one of its models.")
        return self

    @model_validator(mode="after")
    def _has_an_embeddings_endpoint(self) -> Self:
        name = self.embedding_provider
        if name not in (DEFAULT, *self.providers):
            raise ValueError("PROTEGE_EMBEDDING_PROVIDER is wrong. Name one of PROTEGE_PROVIDERS.")
        if self.embedding_model and self.embedder.api not in _OPENAI_APIS:
            raise ValueError(
                f"PROTEGE_EMBEDDING_MODEL needs a server with OpenAI's API, but the provider "
                f"{name} uses {self.embedder.api}. Add such a server to PROTEGE_PROVIDERS, and "
                "name it in PROTEGE_EMBEDDING_PROVIDER."
            )
        return self

    @property
    def embedder(self) -> ProviderSettings:
        """The provider whose embeddings endpoint is used."""
        return self.providers.get(self.embedding_provider) or self.default_provider()

    def default_provider(self, own: object = None) -> ProviderSettings:
        """Return the provider that the top-level settings describe, or the host's `own` one."""
        keys = ProviderSettings.model_fields.keys() - {"provider"}
        given = {key: getattr(self, key) for key in keys}
        return ProviderSettings.model_construct(**given, provider=own)

    @property
    def max_mail_bytes(self) -> int:
        """The size limit of a raw mail: the allowed files in base64, plus room for its text."""
        return self.max_total_file_bytes * 7 // 5 + 5 * _MIB


class RelaySettings(_Section):
    """Flask-Mail's settings, so that Protege sends as the host does."""

    prefix = "MAIL_"

    server: str | None = None
    port: Annotated[int, Field(ge=1, le=65_535)] = 25
    use_tls: bool = False
    use_ssl: bool = False
    username: str | None = None
    password: Annotated[str | None, Field(repr=False)] = None
    suppress_send: bool = False

    @model_validator(mode="after")
    def _one_kind_of_tls(self) -> Self:
        if self.use_tls and self.use_ssl:
            raise ValueError(
                "MAIL_USE_TLS and MAIL_USE_SSL are both on. "
                "Keep MAIL_USE_TLS for port 587, or MAIL_USE_SSL for port 465."
            )
        return self


def read_settings(config: Mapping[str, Any]) -> Settings:
    known = [Settings.prefix + name.upper() for name in Settings.model_fields]
    for key in config:
        if key.startswith(Settings.prefix) and key not in known:
            likely = get_close_matches(key, known, n=1, cutoff=0.8)
            remedy = f"Did you mean {likely[0]}?" if likely else "Remove it."
            raise ConfigurationError(f"{key} is not a setting. {remedy}")

    def openai(key: str) -> object:
        """Read one of OpenAI's own variables. Its key must never be sent to another API."""
        api = str(config.get("PROTEGE_API") or "").strip().lower() or None
        return (config.get(key) or os.environ.get(key) or None) if api in _OPENAI_APIS else None

    return Settings.read(
        config,
        api_key=openai("OPENAI_API_KEY"),
        base_url=openai("OPENAI_BASE_URL"),
        embedded_worker=not config.get("TESTING"),
    )
