"""Keeps a stored copy when what the site now serves in its place looks like an accident."""

from collections import defaultdict

from kbsync.content.fingerprint import similarity
from kbsync.content.text import words
from kbsync.crawl.looking import A_NOTICE
from kbsync.crawl.urls import url_key
from kbsync.records import Fingerprint, Known, Outcome
from kbsync.steps.planning.state import State

CONVERGED = "pages that differed now share one text"
SHRUNKEN = "lost nearly all of its text and its headings"
REPLACED = "now shows an error or a bot check in place of its text"


def hold_bad_copies(state: State) -> None:
    changed: dict[str, Known] = {}
    for key, page in list(state.served.items()):
        before = state.live_at.get(key)
        if before and before.restored and page.same_content(before.overruled):
            state.pinned.add(before.url)
            del state.served[key]
        elif before and before.fingerprint.text and before.fingerprint.text != page.text:
            changed[key] = before
    _refuse_notices_behind_redirects(state)
    _hold_converged(state, changed)
    _hold_shrunken(state, {key: page for key, page in changed.items() if key in state.served})


def _refuse_notices_behind_redirects(state: State) -> None:
    """An outage page that known pages are sent to is no new page, and they have not moved to it."""
    for key, before in state.live_at.items():
        target = url_key(state.visits[key].target) if key in state.visits else ""
        page = state.served.get(target)
        if page and target not in state.live_at and _is_new_notice(before.fingerprint, page):
            state.overrule(target, Outcome.DENIED, A_NOTICE)


def _hold_converged(state: State, changed: dict[str, Known]) -> None:
    old_shapes = defaultdict(set)
    for key, before in changed.items():
        old_shapes[state.served[key].shape].add(before.fingerprint.shape)
    for key, page in list(state.served.items()):
        if len(old_shapes.get(page.shape, set()) - {page.shape}) < 2:
            continue
        stored = state.live_at.get(key)
        if stored is None:
            if state.confirmed.isdisjoint(state.live):
                state.overrule(key, Outcome.DENIED, CONVERGED)
        elif stored.fingerprint.shape != page.shape and state.hold(stored.url, CONVERGED):
            del state.served[key]


def _hold_shrunken(state: State, changed: dict[str, Known]) -> None:
    reasons = {
        key: reason
        for key, before in changed.items()
        if (reason := _what_went_wrong(before.fingerprint, state.served[key]))
    }
    for key, reason in reasons.items():
        url, page = changed[key].url, state.served[key]
        may_be_meant = len(reasons) == 1 and page.notice != "challenge"
        if may_be_meant and state.doubt(url, f"shrunken to {page.shape}"):
            continue
        if state.hold(url, reason):
            del state.served[key]


def _what_went_wrong(old: Fingerprint, new: Fingerprint) -> str:
    # A heading over nothing is counted twice: as the heading, and as its own text.
    only_a_title = new.words <= 2 * len(words(new.lead))
    lost_headings = new.lead != old.lead or not new.headings or new.headings * 3 <= old.headings + 1
    if (lost_headings or only_a_title) and new.words * 4 < old.words:
        return SHRUNKEN
    # A short page has little to lose, so there the words of the new text have a say.
    return REPLACED if _is_new_notice(old, new) else ""


def _is_new_notice(old: Fingerprint, new: Fingerprint) -> bool:
    unrelated = new.lead != old.lead and similarity(old, new) < 0.1
    is_notice = bool(new.notice) and new.headings <= 2
    return unrelated and is_notice and (not old.notice or new.notice == "challenge")
