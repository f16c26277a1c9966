"""Puts a new gap in the group of the most similar earlier one, without asking a model."""

from collections import defaultdict

from sqlalchemy import delete, insert, select, union_all

from protege.db.transactions import session
from protege.learning import wording
from protege.learning.details import Details
from protege.models import Gap, GapTerm

MIN_SIMILARITY = 0.52  # two questions of two words each that share only one score 0.5

# These bound the work for one gap, however many there are.
_GAPS_PER_TERM = 300
_EXAMPLES_PER_GROUP = 8


def assign(gap: Gap) -> None:
    """Set the gap's question and its group. The caller holds the lock on gaps."""
    mail, details = gap.message, Details(gap.message)
    subject = details.removed_from(mail.subject)
    text = details.removed_from((mail.new_text or mail.text)[: wording.MAX_READ])
    gap.question = wording.question_in(subject, text)
    # A later mail's subject is that of the thread's first question.
    weights = wording.weighted_terms("" if mail.references else subject, gap.question)
    gap.group_id = _closest_group(weights) or gap.id
    session().flush()
    if weights:
        rows = [{"term": term, "gap_id": gap.id, "weight": n} for term, n in weights.items()]
        session().execute(insert(GapTerm), rows)
    # The first gap keeps its terms, so that a group does not drift away from its question.
    later = select(Gap.id).where(Gap.group_id == gap.group_id, Gap.id != gap.group_id)
    retired = later.order_by(Gap.id.desc()).offset(_EXAMPLES_PER_GROUP).limit(1)
    session().execute(delete(GapTerm).where(GapTerm.gap_id == retired.scalar_subquery()))


def _closest_group(weights: dict[int, float]) -> int | None:
    if not weights:
        return None
    newest = select(GapTerm).order_by(GapTerm.gap_id.desc()).limit(_GAPS_PER_TERM)
    each = (select(newest.filter_by(term=term).subquery()) for term in weights)
    scores: dict[int, float] = defaultdict(float)
    for row in session().execute(union_all(*each)):
        scores[row.gap_id] += row.weight * weights[row.term]
    best = max(scores, key=lambda gap_id: (scores[gap_id], gap_id), default=None)
    if best is None or scores[best] < MIN_SIMILARITY:
        return None
    return session().scalar(select(Gap.group_id).filter_by(id=best))
