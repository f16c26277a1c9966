"""The Knowledge area: one menu entry, with a module for each job.

A module takes `area = listing.area.subarea()`, and is listed in `AREAS`.
"""

from protege.blueprints.knowledge import (
    editor,
    gaps,
    history,
    listing,
    proposals,
    reading,
    sources,
    trying,
    uploads,
)

area = listing.area

AREAS = [
    listing.area,
    gaps.area,
    proposals.area,
    reading.area,
    editor.area,
    uploads.area,
    sources.area,
    history.area,
    trying.area,
]
