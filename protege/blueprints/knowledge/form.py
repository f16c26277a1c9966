"""The fields of an article, for any page that edits or imports one.

The macros `fields` and `audience` in knowledge/parts.html show them.
"""

from sqlalchemy import select
from wtforms import Field, StringField, TextAreaField, ValidationError

from protege.blueprints.common.forms import Form, SelectField, number_or_zero
from protege.db.transactions import session
from protege.models import ArticleContent, PersonaRecord


def persona_names() -> dict[int, str]:
    """Return each persona's name by its id, in the order of the names."""
    found = select(PersonaRecord.id, PersonaRecord.name).order_by(PersonaRecord.name)
    return {one.id: one.name for one in session().execute(found)}


def field_values(content: ArticleContent) -> dict[str, object]:
    """Return the value that each field of an `ArticleForm` has for this content."""
    words = {"title": content.title, "text": content.text, "url": content.url}
    return words | _audience_values(content.internal, content.persona_ids)


def _audience_values(internal: bool, persona_ids: tuple[int, ...] | None) -> dict[str, object]:
    return {
        "visibility": "internal" if internal else "public",
        "used_by": "all" if persona_ids is None else "ticked",
        "personas": list(persona_ids or ()),
    }


class _TickedIds(Field):
    def process_formdata(self, valuelist: list[str]) -> None:
        self.data = [number_or_zero(one) for one in valuelist]


class AudienceForm(Form):
    """Asks who may use an article. Read the answer from `is_internal` and `persona_ids`."""

    visibility = SelectField(choices={"public": "Public", "internal": "Internal"})
    used_by = SelectField(choices={"all": "Every persona", "ticked": "Only these personas"})
    personas = _TickedIds()

    def __init__(
        self,
        *,
        internal: bool = False,
        persona_ids: tuple[int, ...] | None = None,
        **defaults: object,
    ) -> None:
        super().__init__(None, **_audience_values(internal, persona_ids) | defaults)
        self.persona_names = persona_names()

    def validate_personas(self, _: Field) -> None:
        if self.persona_ids == ():
            raise ValidationError("No persona is ticked. Tick one, or choose every persona.")

    @property
    def is_internal(self) -> bool:
        return bool(self.visibility.data != "public")

    @property
    def persona_ids(self) -> tuple[int, ...] | None:
        if self.used_by.data == "all":
            return None
        return tuple(sorted(self.persona_names.keys() & (self.personas.data or ())))


class ArticleForm(AudienceForm):
    """Asks for everything in an `ArticleContent` but its key. It opens with `content`, if any."""

    title = StringField("Title")
    text = TextAreaField(
        "Text", description="You can use Markdown. Headings help a persona find the right part."
    )
    url = StringField(
        "Web address (optional)",
        description="Where people can read this online. A persona may link to a public article.",
    )

    def __init__(self, content: ArticleContent | None = None, **defaults: object) -> None:
        content = content or ArticleContent(key="", title="", text="")
        super().__init__(
            internal=content.internal,
            persona_ids=content.persona_ids,
            **{"title": content.title, "text": content.text, "url": content.url, **defaults},
        )

    def content(self, key: str) -> ArticleContent:
        """Return what was typed. `articles.checked` and `articles.save` refuse bad values."""
        return ArticleContent(
            key=key,
            title=self.title.data or "",
            text=self.text.data or "",
            url=self.url.data,
            internal=self.is_internal,
            persona_ids=self.persona_ids,
        )
