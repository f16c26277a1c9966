"""Writes what a recipient reads: the text with its signature, layout and quote, in both forms."""

from dataclasses import dataclass

from markupsafe import Markup

from protege.mail.outbound import layout
from protege.mail.outbound.quoting import Quote
from protege.mail.parsing import direction, markdown, plain_text
from protege.models import Message, PersonaRecord, Route, now


@dataclass(frozen=True)
class Letter:
    plain: str
    html: str
    layout_text: list[str] | None = None  # see `layout.Page`
    fault: str = ""
    quote_html: str = ""  # the part of `html` that a mail program folds away


def write(message: Message, quoted: Message | None = None) -> Letter:
    """Return the two parts of a mail. Only a persona's mail to the outside has a layout."""
    if any(one.route is Route.RELAY for one in message.deliveries):
        return _for_outside(message, quoted)
    tokens = markdown.parse(message.text)
    # A colleague's model reads the Markdown. A notice has no deliveries, and a person reads it.
    plain = message.text if message.deliveries else plain_text.of(tokens)
    return Letter(plain, markdown.html_of(tokens))


def signature_for(body: str, signature: str) -> str | None:
    """Return the signature to add, or None if there is none or the body already ends with it."""
    is_signed = f"\n{body.rstrip()}".endswith(f"\n{signature}")
    return signature if signature and not is_signed else None


def sample(persona: PersonaRecord) -> Letter:
    """Return a made-up reply from the persona, for previews and checks. Nothing is stored."""
    question = Message(
        from_name="Maya Chen",
        from_address="maya@example.com",
        date=now(),
        text="Hello,\n\nHas my order left yet?\n\nMaya",
    )
    reply = Message(
        from_name=persona.name,
        from_address=persona.address,
        subject="Re: My order",
        text="Hi Maya,\n\nYes, your order left us **this morning**.\n\n"
        "- It should arrive tomorrow.\n- Someone needs to be in to take it.",
        signature=persona.signature or None,
    )
    return _for_outside(reply, question)


def _for_outside(message: Message, quoted: Message | None) -> Letter:
    body = markdown.parse(message.text)
    signature = markdown.parse(message.signature) if message.signature else []
    text, quote = plain_text.of(body), Quote.of(quoted) if quoted else None
    runs, signed = direction.of_mail(text), plain_text.of(signature)
    page = layout.render(
        layout.Variables(
            body=_block(markdown.html_of(body), runs, runs),
            signature=_block(markdown.html_of(signature), direction.of_mail(signed), runs),
            subject=message.subject,
            sender_name=message.from_name,
            sender_address=message.from_address,
            direction=runs,
        )
    )
    if signature:
        text += f"\n\n{plain_text.SIGNATURE_LINE}\n{signed}"
    if quote is None:
        return Letter(text, page.html, page.layout_text, page.fault)
    html = page.ending_with(quote.html)
    return Letter(f"{text}\n\n{quote.plain}", html, page.layout_text, page.fault, quote.html)


def _block(html: str, own: str, of_mail: str) -> Markup:
    """Wrap HTML that runs in its `own` direction, and keep it on the same side as the mail."""
    aligned = "" if own == of_mail else f' style="{direction.style(of_mail)}"'
    return Markup(html and f'<div dir="{own}"{aligned}>\n{html}</div>\n')
