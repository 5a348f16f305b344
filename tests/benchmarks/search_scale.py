"""Search time and recall at 100,000 chunks of 1,536 dimensions.

python -m tests.benchmarks.search_scale QUESTIONS.jsonl HOME [HOME ...]

Each HOME holds a knowledge base made with the local model. Its real chunks are copied until there
are enough. A copy gets noise in its vector and a word of its own, and all vectors are then
projected to 1,536 dimensions, which keeps their distances.
"""

import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from msgspec.structs import replace

from kbsync.content.plain import plain_text
from kbsync.embed.local import LocalEmbedder
from kbsync.embed.probes import PROBES
from kbsync.records import Chunk, Profile
from kbsync.search import searching
from kbsync.search.calibration import recalibrate_if_due
from kbsync.store import pages, retrieval, vectors
from kbsync.store.database import Database
from kbsync.store.retrieval import Filters, Words
from kbsync.store.server import LocalServer
from tests.benchmarks.common import postgres, read_records, table

CHUNKS = 100_000
PROFILE = Profile("openai", "projected", 1536)
NOISE = 0.6
RNG = np.random.default_rng(0)
PROJECTION = np.linalg.qr(RNG.standard_normal((1536, 384)))[0].T.astype("f4")


def project(rows, noise=0.0):
    rows = rows + noise * RNG.standard_normal(rows.shape, dtype="f4") / 384**0.5
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype("f4") @ PROJECTION


def embed(texts):
    found = LocalEmbedder(Profile("local", "Xenova/all-MiniLM-L6-v2")).embed(texts).vectors
    return project(np.array([np.frombuffer(found[text], "f4") for text in texts]))


def real_chunks(homes):
    for home in homes:
        with LocalServer(Path(home)).in_use() as url, Database(url).session() as session:
            query = "select url, heading, content, embedding from kb_chunks order by url, id"
            yield from session.connection.execute(query, binary=True)


def fill(session, real):
    vectors.record_profile(session, PROFILE, map(bytes, embed(PROBES)))
    for start in range(0, CHUNKS, 500):
        rows = [real[n % len(real)] for n in range(start, start + 500)]
        copy = start // len(real)
        projected = project(np.array([row[3].to_numpy() for row in rows]), NOISE * bool(copy))
        labels = pages.Labels(False, "small" if start % 10_000 == 0 else "large", "en", "")
        made, found = {}, {}
        for number, ((url, heading, content, _), vector) in enumerate(
            zip(rows, projected, strict=True), start
        ):
            text = f"{heading}\n\n{plain_text(content)} copy{number}"
            page = made.setdefault(url, pages.ChunkedPage(f"{url}?{start}", labels, []))
            page.chunks.append(Chunk(heading, "", content, text, 0, 0))
            found[vectors.vector_key(PROFILE, text)] = vectors.to_vector(bytes(vector))
        with session.transaction():
            pages.replace_chunks(session, PROFILE, list(made.values()), found)
    recalibrate_if_due(session)
    session.connection.execute("vacuum")


def measure(session, questions, filters, matrix, digests, sources):
    allowed = sources == filters.source if filters.source else np.ones(len(digests), bool)
    asked = [(text, vectors.to_vector(bytes(floats)), floats) for text, floats in questions]

    def search(text, vector):
        with retrieval.snapshot(session):
            _, calibration = retrieval.model(session)
            # Nothing is declined, so that every search is timed in full.
            accepting = replace(calibration, threshold=calibration.baseline - 1)
            return searching.find(session, text, vector, accepting, 10, filters)

    times, nearest, final = [], [], []
    for text, vector, _ in asked * 2:
        started = time.perf_counter()
        search(text, vector)
        times.append(1000 * (time.perf_counter() - started))
    for _, vector, floats in asked:
        exact = digests[np.argsort(-np.where(allowed, matrix @ floats, -1))[:10]]
        found = {each.digest for each in retrieval.candidates(session, vector, Words(), filters)}
        nearest += [digest in found for digest in exact]
    for text, vector, _ in asked[::6]:
        found = {(result.url, result.content) for result in search(text, vector)}
        with patch.object(retrieval, "FEWEST_COMPARED", CHUNKS):
            final += [(result.url, result.content) in found for result in search(text, vector)]
    p50, p95 = np.percentile(times, [50, 95])
    return f"{p50:.0f}", f"{p95:.0f}", f"{np.mean(nearest):.1%}", f"{np.mean(final):.1%}"


def main(questions, *homes):
    texts = [record["question"] for record in read_records(questions)]
    asked = list(zip(texts, embed(texts), strict=True))
    with postgres() as (url, _), Database(url).session() as session:
        fill(session, list(real_chunks(homes)))
        rows = session.connection.execute(
            "select digest, source, embedding from kb_chunks", binary=True
        ).fetchall()
        digests, sources = (np.array([row[n] for row in rows]) for n in (0, 1))
        matrix = np.array([row[2].to_numpy() for row in rows])
        table(("filter", "p50, ms", "p95, ms", "nearest ten found", "ten results as exact"))
        for name, source in (("none", None), ("95% of chunks", "large"), ("5% of chunks", "small")):
            table((name, *measure(session, asked, Filters(source), matrix, digests, sources)))


if __name__ == "__main__":
    main(*sys.argv[1:])
