"""A question, checked and weighed."""

import math
from typing import NamedTuple

from kbsync.content.terms import identifiers, term_counts, term_id
from kbsync.content.text import storable
from kbsync.errors import UsageError
from kbsync.store import retrieval
from kbsync.store.retrieval import Words
from kbsync.store.session import Session

MAX_CHARACTERS = 2_000
MAX_LIMIT = 100
MAX_TERMS = 24
# The chunks that hold the rarest terms are scored, up to about this many.
SCORED_CHUNKS = 3_000
COMMONEST_FINDER = 8_000
RARE_CHUNKS = 20
RARE_SHARE = 0.02


class Weighed(NamedTuple):
    words: Words
    # The BM25 score of a chunk of average length that has each term once; infinite if some term
    # is in no chunk.
    full_match: float
    # How much of the query is rare identifiers, from 0 to 1.
    identifier_share: float


def checked(query: str, limit: int) -> str:
    if len(query) > MAX_CHARACTERS:
        raise UsageError(f"the query has {len(query):,} characters; the most is {MAX_CHARACTERS:,}")
    if not 1 <= limit <= MAX_LIMIT:
        raise UsageError(f"the limit must be from 1 to {MAX_LIMIT}")
    if not (text := storable(query).strip()):
        raise UsageError("the query is empty")
    return text


def weigh(session: Session, query: str) -> Weighed:
    terms = list(term_counts(query))
    counts = retrieval.counts(session, terms)
    rarest = sorted(counts.terms, key=lambda term: (counts.terms[term], term))[:MAX_TERMS]
    weights = {
        term: math.log(1 + (counts.chunks - counts.terms[term] + 0.5) / (counts.terms[term] + 0.5))
        for term in rarest
    }
    finders: list[int] = []
    scored = 0
    for term in rarest:
        scored += counts.terms[term]
        if scored > (SCORED_CHUNKS if finders else COMMONEST_FINDER):
            break
        finders.append(term)

    known = [term for term in map(term_id, identifiers(query)) if term in counts.terms]
    rare = [t for t in known if counts.terms[t] <= max(RARE_CHUNKS, RARE_SHARE * counts.chunks)]
    return Weighed(
        Words(weights, finders, rare, counts.average_length),
        sum(weights.values()) if terms and len(counts.terms) == len(terms) else math.inf,
        min(1, len(rare) / len(query.split())) if rare else 0,
    )
