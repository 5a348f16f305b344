"""Puts the decisions into words: the plan's summary, its notes and the trace."""

from collections import Counter, defaultdict

from kbsync.crawl.looking import NEEDS_SCRIPTS, NOINDEX, ROBOTS
from kbsync.crawl.scope import NOT_A_PAGE, OTHER_HOST, OUTSIDE
from kbsync.crawl.urls import folder_key, is_under, parent_of, url_key
from kbsync.errors import KbsyncError
from kbsync.records import Hold, Outcome, Plan
from kbsync.reports import Step
from kbsync.steps.planning.state import State

USE_OUTCRAWL = "Outcrawl runs scripts: set OUTCRAWL_API_KEY and use --crawler outcrawl"


def refuse_empty(state: State) -> None:
    """A new source of which nothing can be read is a mistake, and not a source without pages."""
    start = state.visits.get(state.start)
    if state.served or state.live or (state.crawl.stopped and state.job.credits_left is not None):
        return
    problem = state.crawl.stopped or (start and (start.detail or f"redirects to {start.target}"))
    if problem == NEEDS_SCRIPTS:
        problem = f"it is {NEEDS_SCRIPTS}. {USE_OUTCRAWL}"
    elif problem == NOINDEX:
        problem = f'it is {NOINDEX}. To sync it anyway, give the source keep = ["noindex"]'
    raise KbsyncError(f"no page could be read at {state.crawl.start}: {problem}")


def explain(state: State) -> Plan:
    held = defaultdict(list)
    for url, reason in sorted(state.held.items()):
        held[reason].append(url)
    failed = dict(state.failed)
    skipped = Counter(state.left_out.values())
    for key, visit in state.visits.items():
        if visit.outcome == Outcome.FAILED and visit.linked and key not in state.live_at:
            failed[visit.url] = visit.detail
        elif visit.outcome == Outcome.SKIPPED or visit.detail == ROBOTS:
            skipped[visit.detail] += 1
    for ordinary in (OUTSIDE, OTHER_HOST, NOT_A_PAGE):
        del skipped[ordinary]

    def is_still_there(url: str) -> bool:
        visit = state.visits.get(url_key(url))
        return bool(
            visit and (visit.outcome == Outcome.FAILED or (visit.fingerprint and visit.url == url))
        )

    return Plan(
        read=state.read,
        confirmed=[state.visits[key].url for key in state.served if key in state.live_at],
        gone=state.gone,
        forgotten=[url for url in state.stored_aside if not is_still_there(url)],
        doubts=state.doubts,
        holds=[Hold(reason, urls) for reason, urls in held.items()],
        failed=failed,
        left_out=dict(skipped.most_common()),
        notes=state.crawl.notes + _notes(state),
    )


def _notes(state: State) -> list[str]:
    notes = []
    never_worked = [
        visit
        for key, visit in state.visits.items()
        if visit.outcome in (Outcome.MISSING, Outcome.DENIED) and key not in state.live_at
        # Addresses that were only guessed are no links.
        if visit.via and not visit.via.endswith(".md") and visit.detail not in (NOT_A_PAGE, ROBOTS)
    ]
    if scripted := sum(visit.detail == NEEDS_SCRIPTS for visit in never_worked):
        notes.append(f"{_pages(scripted)} {NEEDS_SCRIPTS}. {USE_OUTCRAWL}")
    if dead := [visit for visit in never_worked if visit.detail != NEEDS_SCRIPTS]:
        count = "1 link leads" if len(dead) == 1 else f"{len(dead)} links lead"
        notes.append(f"{count} to no page to store, such as {dead[0].url} ({dead[0].detail})")
    doubted = (url for url, doubt in state.doubts.items() if doubt.kind == "unlinked")
    if waiting := [url for url in doubted if url not in state.gone]:
        notes.append(f"{_pages(len(waiting))} served but no longer linked, such as {waiting[0]}")

    wider = parent_of(state.crawl.root)
    beside = (
        k for k, v in state.visits.items() if v.detail == OUTSIDE and is_under(k, folder_key(wider))
    )
    is_file = "." in folder_key(state.crawl.root)[len(wider) :]
    if list(state.served) == [state.start] and state.read == 1 and (is_file or any(beside)):
        notes.append(f"This address is a single page. For its whole section: kbsync sync {wider}")
    return notes


def _pages(count: int) -> str:
    return "1 page is" if count == 1 else f"{count} pages are"


def trace(state: State) -> list[Step]:
    steps = []
    for key, visit in state.visits.items():
        stored = state.live_at.get(key)
        url = stored.url if stored else visit.url
        outcome, detail = str(visit.outcome), visit.detail or visit.target
        if url in state.held:
            outcome, detail = "held", state.held[url]
        elif url in state.pinned:
            outcome, detail = "restored", "kept as it was restored"
        elif key in state.originals:
            outcome, detail = (
                "skipped",
                f"the same text as {state.visits[state.originals[key]].url}",
            )
        elif key in state.left_out:
            outcome, detail = "skipped", state.left_out[key]
        elif url in state.gone:
            outcome, detail = "gone", state.gone[url]
        elif url in state.failed:
            outcome, detail = "failed", state.failed[url]
        steps.append(Step(visit.url, outcome, detail, visit.via))
    return steps
