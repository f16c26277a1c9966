"""Run with `make bench ONLY=knowledge`. It needs shared/ beside the clone, and Linux."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.knowledge import quality, scale, sets
from benchmarks.knowledge.sets import Page, Query
from benchmarks.rig import HOST, print_table
from protege import knowledge
from protege.knowledge import embeddings
from tests.support.network import Port

WORDS, BOTH, VECTORS = "Protege, words alone", "Protege, with embeddings", "Vectors alone"
METHODS = ["bm25s", VECTORS, WORDS, BOTH]

Shares = dict[str, dict[str, tuple[float, float]]]  # by kind of query, then by method


@contextmanager
def embedding_server() -> Iterator[str]:
    """Start all-MiniLM-L6-v2, and yield its base URL. The first start downloads it."""
    port = Port()
    port.release()
    script = sets.SHARED / "real-model" / "embeddings.py"
    with subprocess.Popen([os.environ["EMBEDDER"], script, str(port.number)]) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection((HOST, port.number)):
                    break
                time.sleep(0.2)
            else:
                sys.exit("The embedding server did not start. Its error is above.")
            yield f"http://{HOST}:{port.number}/v1"
        finally:
            server.terminate()


def compare(pages: list[Page], kinds: dict[str, list[Query]], url: str) -> Shares:
    found: Shares = {kind: {} for kind in kinds}

    def measure(method: str, rank: quality.Ranker) -> None:
        for kind, queries in kinds.items():
            found[kind][method] = quality.shares(rank, queries)

    for method, rank in quality.baselines(pages, url).items():
        measure(method, rank)
    with TemporaryDirectory(prefix="protege-bench-") as folder:
        with closing(scale.host_in(Path(folder))) as host, host.app_context():
            host.migrate()
            for page in pages:
                knowledge.save(key=page.key, title=page.title, text=page.text)
            measure(WORDS, quality.protege)
        settings = {"PROTEGE_BASE_URL": url, "PROTEGE_EMBEDDING_MODEL": "all-MiniLM-L6-v2"}
        with closing(scale.host_in(Path(folder), **settings)) as host, host.app_context():
            embeddings.catch_up()
            measure(BOTH, quality.protege)
            if error := embeddings.status().error:
                sys.exit(error)
    return found


def main() -> None:
    if not (sets.SHARED / "knowledge").is_dir():
        print(f"The knowledge benchmark is skipped, since {sets.SHARED} has no knowledge/.")
        return
    pages, questions = sets.television()
    half = questions[1::2]
    own_pages, own_questions = sets.own_manual()
    kinds = {
        "Questions": questions,
        "Half of them": half,
        "With a typo": sets.with_typos(half),
        "In a mail": sets.as_mails(half),
        "In a mail, with no question mark": sets.as_mails(half, marks=False),
        "Two in a mail": sets.as_mails(half, questions=2),
        "A complaint in a mail": sets.as_mails(sets.complaints() * 3),
    }
    own_kinds = {"Questions on Protege's manual": own_questions}
    with embedding_server() as url:
        found = compare(pages, kinds, url) | compare(own_pages, own_kinds, url)
    print("The right article first / among the first five\n")
    print_table(
        ["Queries", "Number", *METHODS],
        [
            [kind, len(queries), *("{:.2f} / {:.2f}".format(*found[kind][one]) for one in METHODS)]
            for kind, queries in (kinds | own_kinds).items()
        ],
    )

    with TemporaryDirectory(prefix="protege-bench-") as folder:
        passages, seconds = scale.fill(Path(folder))
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            cost = fresh.submit(scale.measure, Path(folder)).result()
    print(f"Saving {scale.ARTICLES:,} articles ({passages:,} passages) took {seconds:.0f} CPU s.\n")
    times = [[name.capitalize(), f"{one:.0f}"] for name, one in cost.items() if name != "MB"]
    print_table(["Search", "CPU milliseconds"], times)

    first, five = ({one: pair[n] for one, pair in found["Questions"].items()} for n in (0, 1))
    slowest = max(cost["slowest question"], cost["slowest mail"])
    targets = [
        ("Among the first five, words alone", five["bm25s"], five[WORDS], 0.91),
        ("Among the first five, with embeddings", five[VECTORS], five[BOTH], 0.93),
        ("First, with embeddings", first[VECTORS], first[BOTH], 0.63),
    ]
    limits = [("Slowest search, in ms", slowest, 100), ("More memory, in MB", cost["MB"], 150)]
    rows = [
        [name, f"{baseline:.3f}", f"{own:.3f}", f"At least {least}", own >= least]
        for name, baseline, own, least in targets
    ]
    rows += [[name, "", f"{own:.0f}", f"Under {most}", own < most] for name, own, most in limits]
    print_table(
        ["Measure", "Baseline", "Protege", "Target", "Met"],
        [[*row[:-1], "Yes" if row[-1] else "No"] for row in rows],
    )


if __name__ == "__main__":
    main()
