"""What becomes of each stored page: it stays, moves, is gone, or cannot be judged tonight."""

from kbsync.crawl.editions import without_version
from kbsync.crawl.looking import ROBOTS
from kbsync.crawl.scope import OTHER_HOST, OTHER_SOURCE, OUTSIDE
from kbsync.crawl.site import MAX_REDIRECTS
from kbsync.crawl.urls import folder_key, is_sign_in, is_under, origin_of, url_key
from kbsync.reasons import OLD_VERSION
from kbsync.records import Known, Outcome, Visit
from kbsync.steps.planning.state import State


def settle_fates(state: State) -> None:
    successors = _Successors(state)
    for url, page in state.live.items():
        key = url_key(url)
        visit = state.visits.get(key)
        if url in state.held or url in state.pinned or visit is None:
            continue
        if key in state.served:
            if visit.url != url:
                state.moved[url] = key
        elif key in state.originals:
            state.moved[url] = state.originals[key]
        elif page.restored and page.overruled is None:
            state.pinned.add(url)
        elif key in state.left_out:
            successors.move_or_remove(page, state.left_out[key])
        elif visit.outcome == Outcome.REDIRECT:
            _follow(state, successors, page, visit)
        elif visit.outcome in (Outcome.MISSING, Outcome.SKIPPED):
            if not visit.detail.startswith(OTHER_SOURCE):
                successors.move_or_remove(page, visit.detail)
        elif visit.detail == ROBOTS or (visit.outcome == Outcome.DENIED and not visit.linked):
            # Some hosts answer 403 for a page that is gone. Only the user can tell.
            reason = f"now {ROBOTS}" if visit.linked else f"not linked, and {visit.detail}"
            if not state.hold(url, reason):
                state.gone[url] = reason
        else:
            state.failed[url] = visit.detail


def _follow(state: State, successors: "_Successors", page: Known, visit: Visit) -> None:
    permanent, last = True, visit
    for _ in range(MAX_REDIRECTS):
        permanent &= last.permanent
        target = last.target
        key = url_key(target)
        end = state.visits.get(key)
        if end is None or end.outcome != Outcome.REDIRECT:
            break
        last = end
    else:
        state.failed[page.url] = "a redirect loop"
        return

    home = state.originals.get(key, key)
    if home in state.served and (permanent or state.served[home].text == page.fingerprint.text):
        state.moved[page.url] = home
    elif end is None:
        return
    elif is_sign_in(target) and not is_sign_in(page.url) and home not in state.served:
        state.failed[page.url] = "redirects to a sign-in page"
    elif end.outcome == Outcome.MISSING or (permanent and key in state.left_out):
        successors.move_or_remove(
            page, f"redirects to {target}, which {end.detail or 'is left out'}"
        )
    elif end.outcome == Outcome.FAILED or (key in state.live_at and home not in state.served):
        state.failed[page.url] = f"redirects to {target}, which cannot be read"
    else:
        reason = {
            OTHER_HOST: f"redirects to {origin_of(target)}",
            OUTSIDE: "redirects out of the source",
        }.get(end.detail, "redirects to something that is not its new address")
        if not state.hold(page.url, reason):
            state.gone[page.url] = f"redirects to {target}"


class _Successors:
    """Finds the page that has taken a vanished one's place, where no redirect says so."""

    def __init__(self, state: State) -> None:
        self.state = state
        new = {key: page for key, page in state.served.items() if key not in state.live_at}
        # Among pages with one text, a new address is the likelier successor.
        self.by_text = {page.text: key for key, page in (state.served | new).items()}
        self.by_path = {without_version(key): key for key in state.served}
        self.new_by_path = {without_version(key): key for key in new}

    def move_or_remove(self, page: Known, reason: str) -> None:
        state, key = self.state, url_key(page.url)
        old_root = folder_key(state.job.previous_root)
        carried = ""
        if old_root and is_under(key, old_root):
            carried = folder_key(state.crawl.root) + key[len(old_root) :]
            carried = state.originals.get(carried, carried)
        by_path = self.by_path if reason == OLD_VERSION else self.new_by_path
        for home in (
            carried,
            self.by_text.get(page.fingerprint.text),
            by_path.get(without_version(key)),
        ):
            if home and home in state.served:
                state.moved[page.url] = home
                return
        if carried in state.visits and state.visits[carried].outcome == Outcome.FAILED:
            state.failed[page.url] = f"its new address {state.visits[carried].detail}"
        else:
            state.gone[page.url] = reason
