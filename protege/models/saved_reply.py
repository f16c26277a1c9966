"""Text that operators keep, to insert in their replies."""

from sqlalchemy.orm import Mapped

from protege.db.base import Row


class SavedReply(Row):
    __tablename__ = "protege_saved_replies"

    title: Mapped[str]
    body: Mapped[str]  # Markdown, with placeholders as they were typed
