"""The time and memory of a search among 10,000 articles, without the embedding call."""

import gc
import random
import re
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import psutil
from sqlalchemy import bindparam, select, update

from benchmarks.knowledge import sets
from protege import knowledge
from protege.db.transactions import connection, transaction
from protege.knowledge.ranking import endpoint
from protege.models import StoredPassage
from tests.support.host import Host

ARTICLES = 10_000
DIMENSIONS = 3072  # of the largest common models
_LENGTH = 2000  # characters, at least, in each article


def host_in(folder: Path, **settings: object) -> Host:
    url = f"sqlite:///{folder / 'knowledge.db'}"
    config = {"TESTING": True, "SECRET_KEY": "-", "SQLALCHEMY_DATABASE_URI": url}
    return Host(folder, config | settings)


def fill(folder: Path) -> tuple[int, float]:
    """Store articles of shuffled sentences, with random vectors. Return passages and seconds."""
    import numpy as np

    from protege.knowledge.ranking import vectors

    pages = [*sets.television()[0], *sets.own_manual()[0]]
    sentences = [one for page in pages for one in re.split(r"(?<=\.)\s+", page.text)]
    sentences = [" ".join(one.split()) for one in sentences if len(one) < 400]
    pick, numbers = random.Random(1), np.random.default_rng(1)
    with closing(host_in(folder)) as host, host.app_context():
        host.migrate()
        began = time.thread_time()
        for number in range(ARTICLES):
            text = ""
            while len(text) < _LENGTH:  # the codes make the vocabulary grow, as a real one does
                text += f"{pick.choice(sentences)} X{pick.randrange(200_000)}. "
            title, commit = pick.choice(pages).title, number % 100 == 99
            knowledge.save(key=str(number), title=title, text=text, commit=commit)
        seconds = time.thread_time() - began
        with transaction():
            ids = connection().scalars(select(StoredPassage.id)).all()
            storing = update(StoredPassage).where(StoredPassage.id == bindparam("key"))
            for key in ids:
                vector = numbers.standard_normal(DIMENSIONS)
                row = {"vector": vectors.packed(vector), "signs": vectors.signs(vector)}
                connection().execute(storing, {"key": key, "embedded_by": "random", **row})
    return len(ids), seconds


def measure(folder: Path) -> dict[str, float]:
    """Search in a new process, which has not imported numpy yet. Times are CPU milliseconds."""
    questions = sets.television()[1][::4]
    pick = random.Random(1)
    asked = [[pick.gauss(0, DIMENSIONS**-0.5) for _ in range(DIMENSIONS)] for _ in range(9)]
    host = host_in(folder, PROTEGE_EMBEDDING_MODEL="random")

    def timed(work: Callable[..., object], *args: object) -> float:
        began = time.thread_time()
        with host.app_context():
            work(*args)
        return (time.thread_time() - began) * 1000

    with closing(host), patch.object(endpoint, "embed", lambda texts, **_: asked[: len(texts)]):
        timed(knowledge.get, "1")
        before = psutil.Process().memory_info().rss
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        found = {"first": timed(knowledge.search, "sound")}
        gc.freeze()  # or one search would be charged for a collection of the whole process
        for name, some in (
            ("question", questions),
            ("mail", sets.as_mails(questions, questions=2)),
        ):
            times = [timed(knowledge.search, one.text) for one in some]
            found |= {name: statistics.median(times), f"slowest {name}": max(times)}
        timed(lambda: knowledge.save(key="5000", text="The text has changed."))
        found["after an edit"] = timed(knowledge.search, "sound")
        peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
    return found | {"MB": (peak - before) / 10**6}
