"""The last word on removals: which are shielded, which have lapsed, and how many is too many."""

from kbsync.crawl.urls import url_key
from kbsync.records import Outcome
from kbsync.steps.planning.state import State

UNLINKED = "no page has linked to it for three runs and two days"
FEW_PAGES = 3
LARGEST_SHARE = 0.2


def settle_removals(state: State) -> None:
    if state.crawl.stopped:
        state.gone.clear()
        state.doubts = state.job.doubts
        return
    shielded = _shielded(state, [*state.failed, *state.held])
    state.gone = {url: why for url, why in state.gone.items() if url_key(url) not in shielded}
    if _hold_if_too_many(state):
        shielded = _shielded(state, [*state.failed, *state.held])

    homes = {
        *state.moved.values(),
        *(k for c, k in state.originals.items() if state.visits[c].linked),
    }
    for key in list(state.served):
        page = state.live_at.get(key)
        if not page or state.visits[key].linked or key in shielded or key in homes:
            continue
        if page.restored and page.overruled is None:
            state.pinned.add(page.url)
            del state.served[key]
        elif state.crawl.listed and state.doubt(page.url, "unlinked"):
            state.gone[page.url] = UNLINKED
    _hold_if_too_many(state)
    for url in state.gone:
        state.served.pop(url_key(url), None)


def _shielded(state: State, unsure: list[str]) -> set[str]:
    """The pages that nothing links to tonight, but that one of these led to when last read."""
    failing_aside = [
        page
        for url, page in state.stored_aside.items()
        if (visit := state.visits.get(url_key(url))) and visit.outcome == Outcome.FAILED
    ]
    pending = [*(state.live[url] for url in unsure), *failing_aside]
    # Listings are not asked for directly, but the way may have led through them.
    stored = {url_key(url): page for url, page in state.stored_aside.items()} | state.live_at
    shielded = set()
    while pending:
        for key in map(url_key, pending.pop().trail.all_links()):
            visit = state.visits.get(key)
            if key in stored and key not in shielded and not (visit and visit.linked):
                shielded.add(key)
                pending.append(stored[key])
    return shielded


def _hold_if_too_many(state: State) -> bool:
    going = set(state.gone) - state.confirmed
    others = {url for url in state.live if url_key(url) != state.start}
    # Sending every page to one address is no merge.
    merged = (others & state.moved.keys()) - state.confirmed
    homes = {state.moved[url] for url in merged}
    is_sink = homes == {state.start} or (len(homes) == 1 and len(merged) > FEW_PAGES)
    if is_sink and len(others) > 1 and others == going | merged:
        going = others
    too_many = len(going) > max(FEW_PAGES, LARGEST_SHARE * len(state.live))
    if not going or not (too_many or others <= going):
        return False
    for url in going:
        state.hold(url, f"{len(going)} of {len(state.live)} pages would be removed")
        state.gone.pop(url, None)
        state.moved.pop(url, None)
    return True
