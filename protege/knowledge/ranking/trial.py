"""Indexes an article that is not saved, so that a rehearsal can find it."""

from dataclasses import dataclass, field

from protege.base.state import PerApp
from protege.knowledge.ranking import endpoint, passages, vectors
from protege.knowledge.ranking.audiences import Audience
from protege.knowledge.ranking.index import Indexed, Shard
from protege.knowledge.ranking.passages import NewPassage
from protege.models import ArticleContent

_BATCH = 8  # passages, which must be embedded within a search's timeout
_MAX_EMBEDDED = 64  # passages. Only their words find the rest.


@dataclass
class Trial:
    """An unsaved article's passages and their vectors, by ids that no stored passage has."""

    content: ArticleContent
    passages: dict[int, NewPassage]
    embedded: dict[int, endpoint.Vector] = field(default_factory=dict)

    def embed(self) -> None:
        """Embed the passages that have no vector yet."""
        missing = [one for one in list(self.passages)[:_MAX_EMBEDDED] if one not in self.embedded]
        for start in range(0, len(missing), _BATCH):
            ids = missing[start : start + _BATCH]
            texts = [
                endpoint.text_of(title=self.content.title, heading=one.heading, text=one.text)
                for one in map(self.passages.__getitem__, ids)
            ]
            if not (found := endpoint.embed_for_search(texts)):
                return
            self.embedded = self.embedded | dict(zip(ids, found, strict=True))

    def shard(self) -> Shard:
        audience = Audience(self.content.internal, self.content.persona_ids)
        signs = {key: vectors.signs(one) for key, one in self.embedded.items()}
        return Shard(
            [
                Indexed(key, 0, one.language, one.term_counts, signs.get(key), audience)
                for key, one in self.passages.items()
            ]
        )

    def packed_vectors(self) -> dict[int, bytes]:
        return {key: vectors.packed(one) for key, one in self.embedded.items()}


_latest: PerApp[list[Trial]] = PerApp(list)  # a rehearsal tries one article on many mails


def of(content: ArticleContent) -> Trial:
    latest = _latest.get()
    if found := next((one for one in latest if one.content == content), None):
        return found
    trial = Trial(content, {-n: one for n, one in enumerate(passages.of(content), start=1)})
    latest[:] = [trial]
    return trial
