"""Step 6, after a failure too: records the outcome and cost, releases the lease and notifies."""

from kbsync.batches import Batches
from kbsync.notify import notify
from kbsync.records import Crawl, Job, Plan, Run, Spend
from kbsync.reports import Step, SyncReport
from kbsync.search.calibration import recalibrate_if_due
from kbsync.steps.context import Context
from kbsync.steps.prune import is_complete
from kbsync.steps.salvaging import salvage
from kbsync.steps.sync import OVER_BUDGET
from kbsync.store import history, runs, sources
from kbsync.store.session import Session

CHANGES_IN_A_MESSAGE = 20


def report(context: Context, run: Run, error: str = "") -> SyncReport:
    batches = Batches(context.storage, run.folder)
    with context.database.session() as session:
        result, is_new = _close(context, session, run, error)
        if is_new:
            recalibrate_if_due(session)
            runs.expire(session, run.source, context.clock())
            result.notes += _notify(context, session, result, batches.read("job", Job))
    return result


def abandon(context: Context, session: Session, run: Run) -> None:
    """Closes a run that died without a report, so that what it spent is counted."""
    _close(context, session, run, "the run was killed, aborted or timed out")
    context.storage.discard(run.folder)


def describe(context: Context, run: Run) -> SyncReport:
    """What the batches alone say about a run."""
    batches = Batches(context.storage, run.folder)
    result = SyncReport(
        run.source, run.id, credits=(batches.find("spend", Spend) or Spend()).credits
    )
    if (crawl := batches.find("crawl", Crawl)) and (plan := batches.find("plan", Plan)):
        result.url, result.stopped, result.read = crawl.root, crawl.stopped, plan.read
        result.holds, result.failed = plan.holds, plan.failed
        result.left_out, result.notes = plan.left_out, plan.notes
    return result


def conclude(context: Context, result: SyncReport) -> SyncReport:
    result.dollars = round(context.config.prices.dollars(result.credits, result.tokens), 6)
    if result.error:
        result.outcome = "failed"
    elif result.stopped or result.holds or result.failed:
        result.outcome = "attention"
    return result


def _close(context: Context, session: Session, run: Run, error: str) -> tuple[SyncReport, bool]:
    batches = Batches(context.storage, run.folder)
    tally = runs.tally(session, run)
    if tally.report:
        return tally.report, False
    result = describe(context, run)
    crawl, plan = batches.find("crawl", Crawl), batches.find("plan", Plan)
    if plan and tally.batches < plan.batches:
        missing = f"{plan.batches - tally.batches} of {plan.batches} batches failed"
        error = error or batches.find("failure", str) or missing
    result.error, result.first = error, tally.first
    result.complete = bool(crawl and plan and not error and is_complete(crawl, plan, tally))
    result.embedded, result.tokens = tally.embedded, tally.tokens
    for kind, count in tally.changes.items():
        setattr(result, kind, count)
    result.failed |= {url: why for url, why in tally.failed.items() if why != OVER_BUDGET}
    if tally.token_cap:
        result.stopped = OVER_BUDGET
    now = context.clock()
    result.seconds = round((now - tally.started_at).total_seconds(), 2)
    trace = batches.find("trace", list[Step]) or []
    with session.transaction():
        is_new = runs.finish(session, run, conclude(context, result), trace, now)
        if is_new and result.credits and (tally.failed or not result.complete):
            salvage(session, batches, run)
        if is_new and crawl and plan:
            settled = result.complete and not result.holds and not result.failed
            sources.record_crawl(session, run.source, crawl.root, settled)
    return result, is_new


def _notify(context: Context, session: Session, result: SyncReport, job: Job) -> list[str]:
    settings = context.config.notify
    if not (settings.slack or settings.webhook or settings.sns):
        return []
    if result.outcome == "done" and not result.changed:
        return []
    secret = bool(job.source.headers)
    shown = 0 if result.first or secret else CHANGES_IN_A_MESSAGE
    changes = history.changes(session, shown, run_id=result.run).changes
    return notify(settings, context.secrets, result, changes)
