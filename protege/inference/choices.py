"""Decides which provider, model and settings a persona uses."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from protege.base import state
from protege.base.config import Settings
from protege.base.provider_config import DEFAULT, ProviderSettings
from protege.base.state import PerApp
from protege.errors import ModelError
from protege.inference import apis
from protege.models import PersonaRecord
from protege.models.run import ModelUse
from protege.providers import Provider, Usage

NO_MODEL = "No model is configured."
HOW_TO_CONFIGURE = "Set OPENAI_API_KEY, or OPENAI_BASE_URL."


@dataclass(frozen=True)
class NamedProvider:
    """A provider from the host's config."""

    name: str
    settings: ProviderSettings
    client: Provider

    @property
    def is_built_in(self) -> bool:
        return self.settings.provider is None


@dataclass(frozen=True, kw_only=True)
class Choice:
    """A model, where to ask it, and with which settings."""

    provider: NamedProvider
    model: str
    settings: Mapping[str, Any]
    sees: bool  # whether it is shown images and PDFs
    is_fallback: bool = False

    def record_of(self, usage: Usage, *, model: str) -> ModelUse:
        """Return what reports need to price a request. `model` is the one that answered it."""
        return ModelUse(
            host=self.provider.settings.billing_host,
            provider=self.provider.name,
            model=model,
            input=usage.input_tokens,
            cached=usage.cached_tokens,
            output=usage.output_tokens,
        )


app_providers: PerApp[dict[str, NamedProvider]] = PerApp()


def providers_from(settings: Settings, own: Provider | None) -> dict[str, NamedProvider]:
    """Return each configured provider by name. The host's `own` replaces the default one."""
    described = {DEFAULT: settings.default_provider(own), **settings.providers}
    return {
        name: NamedProvider(name, one, _client(one, settings.model_timeout))
        for name, one in described.items()
        if one.is_configured
    }


def of_persona(persona: PersonaRecord) -> list[Choice]:
    """Return the persona's model, followed by its fallback if it has one that is configured."""
    chosen = [first(persona, persona.model)]
    with suppress(ModelError):  # a missing fallback must not stop a model that works
        chosen += filter(None, [fallback(persona)])
    return chosen


def first(persona: PersonaRecord, model: str | None) -> Choice:
    """Return the choice on the persona's provider. With no `model`, it is the provider's own."""
    name = persona.provider or DEFAULT
    return _choice(name, model=model, settings=persona.model_settings, sees=persona.multimodal)


def fallback(persona: PersonaRecord) -> Choice | None:
    """Return the choice for an outage, if the persona has one.

    It gets none of the persona's model settings, since those were written for another model.
    """
    if (name := fallback_provider(persona)) is None:
        return None
    sees = False if persona.multimodal is False else None
    choice = _choice(name, model=persona.fallback_model, settings={}, sees=sees)
    return replace(choice, is_fallback=True)


def fallback_provider(persona: PersonaRecord) -> str | None:
    """Return the name of the provider that has the persona's fallback, or None if it has none."""
    if not (persona.fallback_provider or persona.fallback_model):
        return None
    return persona.fallback_provider or persona.provider or DEFAULT


def sees(persona: PersonaRecord) -> bool:
    """Return whether the persona's model is shown images and PDFs."""
    if persona.multimodal is not None:
        return persona.multimodal
    settings = state.current().settings
    return settings.providers.get(persona.provider or DEFAULT, settings).multimodal


def model_name(provider: str | None, model: str | None = None) -> str:
    """Return the model that these fields of a persona choose, or "" if they choose none."""
    found = app_providers.get().get(provider or DEFAULT)
    return model or (found.settings.model if found else "")


def why_missing(name: str) -> str:
    """Return the cause and the remedy for a provider that is not configured."""
    if name != DEFAULT:
        remedy = "Add it to PROTEGE_PROVIDERS, or give the persona another."
        return f"The app has no provider called {name}. {remedy}"
    if others := ", ".join(app_providers.get()):
        return f"The app has no default provider. Give the persona one of these: {others}."
    return f"{NO_MODEL} {HOW_TO_CONFIGURE}"


def _client(settings: ProviderSettings, timeout: float) -> Provider:
    own: Provider | None = settings.provider
    return apis.provider_for(settings, timeout=timeout) if own is None else own


def _choice(
    name: str, *, model: str | None, settings: Mapping[str, Any], sees: bool | None
) -> Choice:
    if (provider := app_providers.get().get(name)) is None:
        raise ModelError(why_missing(name))
    return Choice(
        provider=provider,
        model=model or provider.settings.model,
        settings={**provider.settings.model_settings, **settings},
        sees=provider.settings.multimodal if sees is None else sees,
    )
