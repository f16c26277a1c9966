"""The base of forms that edit saved values, so that a stale one overwrites nobody's change."""

import json
from collections.abc import Mapping
from contextlib import suppress

from flask import request
from wtforms import HiddenField

from protege.blueprints.common.forms import Form
from protege.db.row_locks import EditedMeanwhile
from protege.models.persona import unix_lines

Values = Mapping[str, str | bool]  # by the name of the field


class EditingForm(Form):
    """A form that remembers the values that it opened with."""

    opened_with = HiddenField()  # as JSON

    def remember(self, saved: Values) -> None:
        self.opened_with.data = json.dumps(saved, ensure_ascii=False)

    def remembered(self) -> dict[str, str | bool]:
        with suppress(ValueError, AttributeError, RecursionError):
            values = json.loads(self.opened_with.data or "").items()
            return {name: one if isinstance(one, bool) else str(one) for name, one in values}
        return {}


class RowForm(EditingForm):
    """An editing form for a row that has no version number, so its values are compared."""

    def __init__(self, saved: Values) -> None:
        super().__init__(None, **saved)
        self.theirs: Values = {}
        if request.method != "POST":
            self.remember(saved)

    def refuse_if_changed(self, saved: Values) -> None:
        """Raise `EditedMeanwhile` if saving would undo a change. Lock the row before reading it.

        The form keeps what was typed, and takes the new value of each untouched field.
        """
        opened = self.remembered()
        self.theirs = {
            name: value
            for name, value in saved.items()
            if value not in (opened.get(name), self._typed(name))
        }
        if not self.theirs:
            return
        for name, value in self.theirs.items():
            if self._typed(name) == opened.get(name):
                self[name].data, self[name].raw_data = value, None
        self.remember({**opened, **saved})
        raise EditedMeanwhile(
            "Nothing was saved, because someone changed this after you opened the page. "
            "Read their version. If you save again, what is in the form replaces it."
        )

    def refuse_deleting_if_changed(self, saved: Values) -> None:
        """Raise `EditedMeanwhile` unless the operator saw these values. Lock the row first."""
        if self.remembered() != saved:
            raise EditedMeanwhile(
                "Nothing was deleted, because someone changed this after you opened the page. "
                "Read their version, and delete it again if you still want to."
            )

    def _typed(self, name: str) -> str | bool:
        typed = self[name].data
        return typed if isinstance(typed, bool) else unix_lines(typed or "").strip()
