"""Stores the same text once: whole pages, and the sections that near-duplicates share."""

from collections import Counter, defaultdict

from kbsync.content.fingerprint import section_ids, similarity
from kbsync.crawl.editions import version_of
from kbsync.crawl.urls import url_key
from kbsync.records import Fingerprint, Outcome
from kbsync.steps.planning.state import State

DUPLICATE = "the same text as another page"

NEAR_DUPLICATE = 0.5
# A family's pages may have to commit in one transaction.
MAX_FAMILY = 1_000
# Comparing with a bounded number of families keeps a common section from taking quadratic time.
FAMILIES_COMPARED = 8


def plainness(url: str) -> tuple[object, ...]:
    """Sorts the better address first."""
    return url.endswith((".md", ".pdf")), "?" in url, url.rstrip("/").count("/"), len(url), url


def merge_duplicates(state: State) -> None:
    _drop_strays(state)
    _keep_understudies_waiting(state)
    alike = defaultdict(list)
    for key, page in state.served.items():
        alike[page.text, page.language, version_of(state.editions, key)].append(key)
    for keys in alike.values():
        if len(keys) == 1:
            continue
        # A canonical link counts only here, among pages whose content agrees with it.
        named = Counter(url_key(state.served[key].canonical) for key in keys)
        best, *copies = sorted(
            keys,
            key=lambda k: (not state.visits[k].linked, k != state.start, -named[k], plainness(k)),
        )
        for key in copies:
            state.originals[key] = best
            state.left_out[key] = DUPLICATE
            del state.served[key]


def _drop_strays(state: State) -> None:
    """A new page that nothing links to is stored only if a known page has moved there."""
    homes = {url_key(visit.target) for visit in state.visits.values() if visit.permanent}
    texts = {page.fingerprint.text for page in state.live.values()}
    for key, page in list(state.served.items()):
        stray = not state.visits[key].linked and key not in state.live_at
        if stray and key not in homes and page.text not in texts:
            state.overrule(key, Outcome.DENIED, "reached only by a temporary redirect")


def _keep_understudies_waiting(state: State) -> None:
    """A duplicate stays one while the page that stands for it is failing or held."""
    kept = {
        page.fingerprint.text
        for key, page in state.live_at.items()
        if page.url in state.held
        or (key in state.visits and state.visits[key].outcome == Outcome.FAILED)
    }
    for url, page in state.stored_aside.items():
        key = url_key(url)
        if page.left_out == DUPLICATE and key in state.served and state.served[key].text in kept:
            state.left_out[key] = DUPLICATE
            del state.served[key]


def share_sections(pages: dict[str, tuple[Fingerprint, str]]) -> dict[str, dict[int, str]]:
    """From each live URL's fingerprint and version, which sections it leaves to which page.

    In order of plainness, each page joins the first family whose head it resembles, or founds
    one. Within a family, the first page to have a section holds it.
    """
    occurrences = Counter(each for page, _ in pages.values() for each in set(section_ids(page)))
    heads: defaultdict[tuple[int, str, str], list[str]] = defaultdict(list)
    holders: dict[str, dict[int, str]] = {}
    sizes: Counter[str] = Counter()
    ceded = {}
    sharing = [
        url for url, (p, _) in pages.items() if any(occurrences[s] > 1 for s in section_ids(p))
    ]
    for url in sorted(sharing, key=plainness):
        page, version = pages[url]
        shared = [each for each in dict.fromkeys(section_ids(page)) if occurrences[each] > 1]
        places = [heads[each, page.language, version] for each in shared]
        nominated = dict.fromkeys(head for place in places for head in place[-FAMILIES_COMPARED:])
        with_room = (head for head in nominated if sizes[head] < MAX_FAMILY)
        head = next((h for h in with_room if similarity(page, pages[h][0]) >= NEAR_DUPLICATE), url)
        if head == url:
            for place in places:
                place.append(url)
        sizes[head] += 1
        family = holders.setdefault(head, {})
        given_up = {s: holder for s in shared if (holder := family.setdefault(s, url)) != url}
        if given_up.keys() == set(section_ids(page)):
            # No live page is without a chunk.
            del given_up[shared[0]]
        if given_up:
            ceded[url] = given_up
    return ceded
