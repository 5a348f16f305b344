"""Pages that were served, but would make answers worse."""

import heapq
from collections import defaultdict
from statistics import median

from msgspec.structs import replace

from kbsync.content.fingerprint import PERMUTATIONS, minhash, section_ids
from kbsync.crawl.editions import Evidence, choose_editions, is_translation, why_left_out
from kbsync.crawl.urls import folder_key, url_key
from kbsync.reasons import OTHER_LOCALE, WHOLE_COPY
from kbsync.records import Fingerprint, Outcome
from kbsync.steps.planning.state import State

SOFT_404 = "answers with the site's page for unknown addresses"

COPY_CANDIDATES = 200
COPY_PARTS = 3
COPY_SIZE = 5
# The share of a copy's text that other pages must have. A PDF sets the same words differently.
COPY_SHARE = {False: 0.9, True: 0.6}


def drop_not_found_pages(state: State) -> None:
    """Some sites answer for a page that does not exist with a 200, or with a redirect."""
    same = {key for key, page in state.served.items() if page.shape == state.crawl.missing_shape}
    if state.start in same and len(same) == len(state.served) and len(state.live) > 1:
        # Every address gives one page. That is an outage, which the holds deal with.
        return
    if state.start in same and state.served[state.start].notice != "not found":
        # The site falls back on its start page, which is real.
        same.remove(state.start)
    for key in same:
        state.overrule(key, Outcome.MISSING, SOFT_404)

    landing = url_key(state.crawl.missing_target)
    if landing and state.start in state.served:
        for key, visit in state.visits.items():
            if (
                visit.target
                and url_key(visit.target) == landing
                and key != folder_key(state.crawl.root)
            ):
                state.overrule(key, Outcome.MISSING, SOFT_404)
        if landing in state.served and state.served[landing].notice == "not found":
            state.overrule(landing, Outcome.MISSING, SOFT_404)


def leave_out(state: State) -> None:
    source = state.job.source
    evidence = Evidence(folder_key(state.crawl.root), state.start, set())
    for key, visit in state.visits.items():
        if visit.fingerprint or visit.target or why_left_out(state.editions, key):
            evidence.keys.add(key)
            evidence.add(visit)
    # What the survey decided stands. The rest came to light only during the crawl.
    late = choose_editions(source, evidence)
    state.editions = replace(
        late,
        left_out=late.left_out | state.editions.left_out,
        versions=state.editions.versions | late.versions,
    )
    for key, page in state.served.items():
        reason = why_left_out(state.editions, key)
        if not reason and is_translation(source, state.editions, key, page):
            reason = OTHER_LOCALE
        if not reason and "listings" not in source.keep and key != state.start:
            reason = page.listing
        if reason:
            state.left_out[key] = reason
    for key in state.left_out:
        del state.served[key]
    if "listings" not in source.keep:
        for key in _whole_copies(state):
            state.left_out[key] = WHOLE_COPY
            del state.served[key]


def _whole_copies(state: State) -> list[str]:
    """Print versions and one-page editions: pages whose text is that of several smaller ones.

    Each MinHash value of a page stands for a random run of its words, and a smaller page that
    has the same run has the same value.
    """
    linked = {key: page for key, page in state.served.items() if state.visits[key].linked}
    largest = heapq.nlargest(COPY_CANDIDATES, linked, key=lambda key: (linked[key].words, key))
    owners = defaultdict(list)
    for key in largest:
        for value in minhash(linked[key]):
            owners[value].append(key)
    matched: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for key, page in linked.items():
        for value in owners.keys() & minhash(page):
            for owner in owners[value]:
                if (
                    page.words < 0.7 * linked[owner].words
                    and page.language == linked[owner].language
                ):
                    matched[owner].setdefault(value, key)
    return [
        key
        for key, parts in matched.items()
        if len(parts) >= COPY_SHARE[linked[key].pdf] * PERMUTATIONS
        and _is_made_of(linked[key], [linked[part] for part in set(parts.values())])
        and key != state.start
    ]


def _is_made_of(whole: Fingerprint, parts: list[Fingerprint]) -> bool:
    """A page that has all of a template's sections is no copy of the pages that have some."""
    sections = set(section_ids(whole))
    openings = sum(not sections.isdisjoint(section_ids(part)[:1]) for part in parts)
    dwarfs = whole.words > COPY_SIZE * median(part.words for part in parts)
    return len(parts) >= COPY_PARTS and (dwarfs or openings >= COPY_PARTS)
