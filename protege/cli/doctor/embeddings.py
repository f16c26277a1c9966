"""Checks the embeddings endpoint, and how many passages it has embedded."""

from protege.cli.doctor.checks import Findings, ok, warning
from protege.db.transactions import commit_and_release
from protege.errors import ModelError
from protege.knowledge import embeddings
from protege.knowledge.ranking import endpoint

REMEDY = "Check PROTEGE_EMBEDDING_MODEL and its provider. Meanwhile, search uses words alone."


def check() -> Findings:
    status = embeddings.status()
    commit_and_release()
    try:
        dimensions = endpoint.probe()
    except ModelError as error:
        yield warning(f"{status.model}: {error}", REMEDY)
        return
    counts = f"{status.embedded:,} of {status.total:,} passages are embedded."
    yield ok(f"{status.model}: It gives {dimensions:,} dimensions. {counts}")
    if status.refused:
        yield warning(
            f"The endpoint refused {status.refused:,} of the passages.",
            "Only their words find them. To try one again, edit it.",
        )
    if status.error and status.embedded + status.refused < status.total:
        yield warning(status.error, "A worker tries again every 30 seconds.")
