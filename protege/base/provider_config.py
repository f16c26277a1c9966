"""Validates `PROTEGE_PROVIDERS`, the model providers that personas can choose by name."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from protege.base.config_types import StrictModel, WebUrl, checked_key

DEFAULT = "default"  # the name of the provider that the top-level settings describe

_RESERVED_PARAMETERS = ("model", "messages", "input", "tools", "stream", "n", "api_key")
_HOSTS = {
    "anthropic": "api.anthropic.com",
    "gemini": "generativelanguage.googleapis.com",
    "bedrock": "bedrock-runtime.us-east-1.amazonaws.com",  # genai-prices has one list for AWS
}


def parse_model_settings(value: object) -> dict[str, Any]:
    """Return extra parameters for model requests, from a mapping or from JSON text."""
    settings = parse_mapping(value, 'Write a JSON object, such as {"temperature": 0.2}.')
    if reserved := [name for name in _RESERVED_PARAMETERS if name in settings]:
        raise ValueError(f"Remove “{reserved[0]}”: Protege sets it.")
    return settings


def parse_mapping(value: object, remedy: str) -> dict[str, Any]:
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except json.JSONDecodeError as error:
        raise ValueError(f"This is not JSON ({error}). {remedy}") from None
    if not isinstance(value, Mapping):
        raise ValueError(remedy)
    return dict(value)


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Api = Literal["chat", "responses", "anthropic", "gemini", "bedrock"]
ApiName = Annotated[Api, BeforeValidator(_lower)]
ApiKey = Annotated[Annotated[str, AfterValidator(checked_key)] | None, Field(repr=False)]
ModelSettings = Annotated[dict[str, JsonValue], BeforeValidator(parse_model_settings)]
ContextWindow = Annotated[int, Field(ge=2048)]


class ProviderSettings(StrictModel):
    """One provider. docs/models.md explains each key."""

    model_config = ConfigDict(str_strip_whitespace=True)

    api: ApiName | None = None
    api_key: ApiKey = None
    base_url: WebUrl | None = None
    region: str | None = None
    provider: Annotated[Any, Field(repr=False)] = None  # the host's own, in place of an API
    model: Annotated[str, Field(min_length=1)]
    model_settings: ModelSettings = {}
    multimodal: bool = True
    context_window: ContextWindow | None = None

    @model_validator(mode="after")
    def _has_a_usable_provider(self) -> Self:
        if self.provider is not None and not callable(getattr(self.provider, "complete", None)):
            raise ValueError("Its provider has no `complete` method. To name an API, use api.")
        return self

    @property
    def is_configured(self) -> bool:
        return self.provider is not None or bool(self.api or self.api_key or self.base_url)

    @property
    def is_openai_itself(self) -> bool:
        host = urlsplit(self.base_url or "https://api.openai.com").hostname
        return f".{host}".endswith(".api.openai.com")  # each region has a subdomain

    @property
    def billing_host(self) -> str:
        """The host that says whose list prices apply. It is "" for the app's own server or code."""
        if self.provider is not None:
            return ""
        if self.base_url:
            url = urlsplit(self.base_url)
            return (url.hostname or "") if url.scheme == "https" else ""
        return _HOSTS.get(self.chosen_api, "api.openai.com")

    @property
    def chosen_api(self) -> Api:
        return self.api or ("responses" if self.is_openai_itself else "chat")


def _providers(value: object) -> dict[str, ProviderSettings]:
    remedy = 'Give a dict by name: {"local": {"base_url": "...", "model": "..."}}.'
    found: dict[str, ProviderSettings] = {}
    for given_name, keys in parse_mapping(value, remedy).items():
        name = str(given_name).strip().lower()
        if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,39}", name):
            raise ValueError("One name is invalid. Use up to 40 letters, digits, - or _.")
        if name in (DEFAULT, *found):
            raise ValueError(f"The name {name} is taken. Choose another.")
        try:
            found[name] = ProviderSettings.parse(keys)
            if not found[name].is_configured:
                raise ValueError("Give its api, api_key or base_url.")
        except ValueError as error:
            raise ValueError(f"Provider {name}: {error}") from None
    return found


Providers = Annotated[dict[str, ProviderSettings], BeforeValidator(_providers)]
