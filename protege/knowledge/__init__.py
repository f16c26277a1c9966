"""The knowledge base: articles that personas search for the company's answers."""

from protege.knowledge.from_code import StoredArticle, get, keys, remove, save
from protege.knowledge.retrieval import Passage
from protege.knowledge.searching import search

__all__ = ["Passage", "StoredArticle", "get", "keys", "remove", "save", "search"]
