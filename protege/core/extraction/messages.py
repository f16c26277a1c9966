"""The request that a worker sends to its child process, and the child's answer.

The request is pickled. The answer must never be, since a file could have taken the child over. It
is one line of JSON, followed by the bytes of the picture or the PDF.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

# The child's exit codes, for when it cannot write an answer.
OUT_OF_TIME, OUT_OF_MEMORY = 70, 71


@dataclass(frozen=True, kw_only=True)
class Label:
    """A file's name and type as its sender declared them, which may be wrong."""

    filename: str
    content_type: str
    charset: str | None


@dataclass(frozen=True, kw_only=True)
class Request:
    label: Label
    path: str  # of the file to read inside this one, or empty for this one itself
    sees: bool  # whether the model is multimodal
    as_document: bool = False  # for an article: the file's own words, whole, with no notes in them
    cpu_seconds: int
    memory_bytes: int
    content: bytes = field(repr=False)


@dataclass(frozen=True)
class Member:
    """A file inside a container."""

    path: str  # its position at each level, such as "2/1" for the first file in the second
    name: str  # with its folders, and any containers between it and the one that lists it
    content_type: str
    size: int
    note: str


@dataclass(frozen=True)
class Contents:
    """What is in a file, or why it cannot be read."""

    text: str = ""
    jpeg: bytes | None = field(default=None, repr=False)  # an image, for the model to look at
    pdf_pages: int | None = None  # set if the model is to look at the PDF itself
    pdf: bytes | None = field(default=None, repr=False)  # that PDF, if it is inside another file
    members: list[Member] = field(default_factory=list)
    refusal: str | None = None  # it finishes "a.pdf cannot be read:", for the model and operators
    is_final: bool = True  # False if another attempt might succeed
    # Only a file that is read as a document has these.
    title: str = ""
    sheets: dict[str, list[list[str]]] = field(default_factory=dict)  # each one's rows, by name
    left_out: list[str] = field(default_factory=list)  # sentences for whoever adds the file

    @property
    def is_shown(self) -> bool:
        return self.jpeg is not None or self.pdf_pages is not None

    def to_bytes(self) -> bytes:
        head = {**vars(self), "jpeg": None, "pdf": None, "members": list(map(asdict, self.members))}
        return json.dumps(head).encode() + b"\n" + (self.jpeg or self.pdf or b"")

    @classmethod
    def from_bytes(cls, answer: bytes) -> Self:
        head, _, shown = answer.partition(b"\n")
        fields = json.loads(head)
        return cls.of({**fields, "pdf" if fields["pdf_pages"] else "jpeg": shown or None})

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        """Build it from fields whose members are dictionaries, as JSON holds them."""
        return cls(**{**fields, "members": [Member(**one) for one in fields["members"] or []]})
