"""Picks results so that each adds something."""

from collections import Counter

from msgspec.structs import replace

from kbsync.content.plain import plain_text
from kbsync.content.text import words
from kbsync.reports import Result
from kbsync.store import retrieval
from kbsync.store.retrieval import Candidate
from kbsync.store.session import Session

PER_PAGE = 2
# The share of their three-word runs that two chunks have in common when they say the same.
SAME_THING = 0.8


def pick(session: Session, ranked: list[tuple[float, Candidate]], limit: int) -> list[Result]:
    picked: list[Result] = []
    said: list[set[tuple[str, ...]]] = []
    per_page: Counter[str] = Counter()
    while ranked := [pair for pair in ranked if per_page[pair[1].url] < PER_PAGE]:
        turn, ranked = ranked[: 2 * limit], ranked[2 * limit :]
        results = retrieval.results(session, [each.digest for _, each in turn])
        for score, each in turn:
            runs = _runs(results[each.digest].content)
            repeats = any(len(runs & old) >= SAME_THING * len(runs | old) for old in said)
            if repeats or per_page[each.url] == PER_PAGE:
                continue
            per_page[each.url] += 1
            said.append(runs)
            picked.append(replace(results[each.digest], score=round(score, 4)))
            if len(picked) == limit:
                return picked
    return picked


def _runs(content: str) -> set[tuple[str, ...]]:
    tokens = words(plain_text(content))
    return set(zip(tokens, tokens[1:], tokens[2:], strict=False)) or {tuple(tokens)}
