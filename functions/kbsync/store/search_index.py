"""Keeps the tables that search scans in step with `kb_chunks`, in the same transaction."""

import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from kbsync.content.terms import TERM_SPACE
from kbsync.records import Terms
from kbsync.store.session import Session

# Totals, which are kept as if they were terms.
ALL_CHUNKS = -1
TOTAL_LENGTH = -2
CHURN = -3

_INTEGER_OID = 23
# Binary COPY names no types, so the last two columns can be sent ready-made.
_TERM_TYPES = ["int8", "int4", "bool", "text", "text", "text", "bytea", "bytea"]


class Entry(NamedTuple):
    digest: int
    # Hidden, source, language and version.
    labels: tuple[bool, str, str, str]
    terms: Terms


def update(session: Session, removed: list[int], added: Sequence[Entry]) -> None:
    """Call this last: it locks counts that every other writer needs."""
    if not removed and not added:
        return
    change = Counter(chain.from_iterable(entry.terms.ids for entry in added))
    change[CHURN], change[ALL_CHUNKS] = len(removed) + len(added), len(added)
    change[TOTAL_LENGTH] = sum(sum(entry.terms.counts) for entry in added)
    if removed:
        totals = {"all_chunks": ALL_CHUNKS, "total_length": TOTAL_LENGTH}
        lost = session.run("unindex_chunks", digests=_array(removed), **totals)
        change.subtract(dict(lost.fetchall()))
    if added:
        rows = (
            (digest, sum(terms.counts), *labels, _integer_array(terms.ids), _sparsevec(terms))
            for digest, labels, terms in added
        )
        session.copy("copy_terms", _TERM_TYPES, rows)
        session.run("add_signs", digests=_array(entry.digest for entry in added))
    # In order, so that two writers cannot each hold a count that the other wants.
    terms = sorted(term for term, by in change.items() if by)
    session.run("count_terms", terms=_array(terms), changes=_array(map(change.__getitem__, terms)))


# The drivers would write these three number by number in Python, which is slower.


def _array(numbers: Iterable[int]) -> str:
    return "{" + ",".join(map(str, numbers)) + "}"


def _integer_array(numbers: list[int]) -> bytes:
    """As `array_recv` reads it: one dimension, no nulls, from 1, each item after its size."""
    items = [4] * (2 * len(numbers))
    items[1::2] = numbers
    return struct.pack(f">{5 + len(items)}i", 1, 0, _INTEGER_OID, len(numbers), 1, *items)


def _sparsevec(terms: Terms) -> bytes:
    size = len(terms.ids)
    return struct.pack(f">{3 + size}i{size}f", TERM_SPACE, size, 0, *terms.ids, *terms.counts)
