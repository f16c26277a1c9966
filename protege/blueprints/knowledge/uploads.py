"""The page on which admins upload files as articles."""

import time
from functools import partial

from flask.typing import ResponseReturnValue
from werkzeug.datastructures import FileStorage
from wtforms import Field, MultipleFileField, ValidationError

from protege.blueprints.common import audit
from protege.blueprints.common.pages import render
from protege.blueprints.knowledge import listing
from protege.blueprints.knowledge.form import AudienceForm
from protege.db.transactions import commit_and_release
from protege.errors import InvalidInput
from protege.knowledge.files import importing, reading
from protege.knowledge.files.importing import FileResult, Import, Options
from protege.models import SourceKind

MAX_FILES = 50
_SECONDS = 25  # No file is started after this, since proxies often give up after a minute.

area = listing.area.subarea()


class UploadForm(AudienceForm):
    files = MultipleFileField("Files")

    def validate_files(self, _: Field) -> None:
        if not self.chosen:
            raise ValidationError("No file was chosen. Choose one or more.")
        if len(self.chosen) > MAX_FILES:
            raise ValidationError(f"That is over {MAX_FILES} files. Upload them in several goes.")

    @property
    def chosen(self) -> list[FileStorage]:
        return [one for one in self.files.data or () if isinstance(one, FileStorage) and one]


@area.form("/knowledge/upload")
def upload_articles() -> ResponseReturnValue:
    form, results = UploadForm(), list[FileResult]()
    if form.accepted():
        # The form opens on "Public", so that choice does not publish an article that is internal.
        options = Options(internal=form.is_internal or None, persona_ids=form.persona_ids)
        deadline = time.monotonic() + _SECONDS
        for file in form.chosen:
            name = reading.as_key((file.filename or "").replace("\\", "/").rpartition("/")[2])
            if any(one.key == name for one in results):
                error = "Another of these files has the same name. Rename one, and upload it."
                results.append(FileResult(name, error=error))
            elif time.monotonic() > deadline:
                error = "The files before it took all of the time. Upload it again."
                results.append(FileResult(name, error=error))
            else:
                results.append(_add(name, file, options))
    page = render(
        "knowledge/upload.html",
        form=form,
        results=results,
        summary=importing.summary,
        max_files=MAX_FILES,
        max_bytes=reading.MAX_BYTES,
        suffixes=reading.SUFFIXES,
    )
    return page, form.status


def _add(name: str, file: FileStorage, options: Options) -> FileResult:
    commit_and_release()  # reading a file can take many seconds
    try:
        document = reading.read(name, file.stream.read(reading.MAX_BYTES + 1))
    except InvalidInput as error:
        return FileResult(name, error=str(error))
    commit = partial(audit.commit, f'Uploaded "{name}" to the knowledge base.', quietly=True)
    [result] = Import(SourceKind.UPLOAD, name, options, commit=commit).store([(name, document)])
    return result
