"""Keeps a stored copy when what the site now serves in its place looks like an accident."""

from collections import defaultdict

from kbsync.content.fingerprint import similarity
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
    _hold_converged(state, changed)
    _hold_shrunken(state, {key: page for key, page in changed.items() if key in state.served})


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
    lost_headings = new.lead != old.lead or not new.headings or new.headings * 3 <= old.headings
    if lost_headings and new.words * 4 < old.words:
        return SHRUNKEN
    # A short page has little to lose, so there the words of the new text have a say.
    if new.notice and new.lead != old.lead and similarity(old, new) < 0.1 and new.headings <= 2:
        return REPLACED if not old.notice or new.notice == "challenge" else ""
    return ""
