"""Keeps the tables that search scans in step with `kb_chunks`, in the same transaction."""

from collections import Counter
from typing import NamedTuple

from pgvector import SparseVector

from kbsync.content.terms import TERM_SPACE, term_counts
from kbsync.store.session import Session

# Totals, which are kept as if they were terms.
ALL_CHUNKS = -1
TOTAL_LENGTH = -2
CHURN = -3
# A sparsevec holds no more.
MAX_TERMS = 16_000

_TYPES = ["int8", "int4", "bool", "text", "text", "text", "int4[]", "sparsevec"]


class Entry(NamedTuple):
    digest: int
    text: str
    hidden: bool
    source: str
    language: str
    version: str


def update(session: Session, removed: list[int], added: list[Entry]) -> None:
    """Call this last: it locks counts that every other writer needs."""
    if not removed and not added:
        return
    change = Counter({CHURN: len(removed) + len(added)})
    for length, terms in session.run("unindex_chunks", digests=removed):
        change.subtract(terms)
        change.subtract({ALL_CHUNKS: 1, TOTAL_LENGTH: length})
    rows = []
    for digest, text, *labels in added:
        counts = term_counts(text)
        length = counts.total()
        kept: dict[int, float] = dict(
            counts.most_common(MAX_TERMS) if length > MAX_TERMS else counts
        )
        change.update(kept.keys())
        change.update({ALL_CHUNKS: 1, TOTAL_LENGTH: length})
        rows.append((digest, length, *labels, list(kept), SparseVector(kept, TERM_SPACE)))
    session.copy("copy_chunk_terms", _TYPES, rows)
    session.run("index_signs", digests=[entry.digest for entry in added])
    # In order, so that two writers cannot each hold a count that the other wants.
    terms = sorted(term for term, by in change.items() if by)
    session.run("count_terms", terms=terms, changes=[change[term] for term in terms])
