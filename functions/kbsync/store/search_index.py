"""Keeps the tables that search scans in step with `kb_chunks`, in the same transaction."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

from pgvector import SparseVector

from kbsync.content.terms import TERM_SPACE, term_counts
from kbsync.store.session import Session

# Totals, which are kept as if they were terms.
ALL_CHUNKS = -1
TOTAL_LENGTH = -2
CHURN = -3
# A sparsevec holds no more.
MAX_TERMS = 16_000


def update(session: Session, removed: list[int], added: dict[int, str]) -> None:
    """Takes chunks by digest, the new ones with their text.

    Call this last: it locks counts that every other writer needs.
    """
    if not removed and not added:
        return
    change = Counter({CHURN: len(removed) + len(added), ALL_CHUNKS: len(added)})
    for length, terms in session.run("unindex_chunks", digests=removed):
        change.subtract(terms)
        change.subtract({ALL_CHUNKS: 1, TOTAL_LENGTH: length})
    counted: list[Any] = [
        dict(counts.most_common(MAX_TERMS)) if len(counts) > MAX_TERMS else counts
        for counts in map(term_counts, added.values())
    ]
    lengths = [sum(counts.values()) for counts in counted]
    change.update(chain.from_iterable(counted))
    change[TOTAL_LENGTH] += sum(lengths)
    session.run(
        "index_chunks",
        digests=list(added),
        lengths=lengths,
        terms=list(map(_array, counted)),
        counts=[SparseVector(counts, TERM_SPACE) for counts in counted],
    )
    # In order, so that two writers cannot each hold a count that the other wants.
    terms = sorted(term for term, by in change.items() if by)
    session.run("count_terms", terms=_array(terms), changes=_array(map(change.__getitem__, terms)))


def _array(numbers: Iterable[int]) -> str:
    """The driver writes a list item by item in Python, which takes several times as long."""
    return "{" + ",".join(map(str, numbers)) + "}"
