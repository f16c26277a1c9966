"""Resolvers add to the model's prompt. These are the base class and the built-in ones."""

from protege.resolvers.base import Resolver
from protege.resolvers.history import ThreadHistoryResolver
from protege.resolvers.knowledge import KnowledgeResolver
from protege.resolvers.loading import LoadRecordResolver, LoadTextResolver
from protege.resolvers.memory import MemoryResolver

__all__ = [
    "KnowledgeResolver",
    "LoadRecordResolver",
    "LoadTextResolver",
    "MemoryResolver",
    "Resolver",
    "ThreadHistoryResolver",
]
