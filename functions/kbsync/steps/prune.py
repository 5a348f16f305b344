"""Step 5: removes what is proven gone, if the database itself shows the run to be complete."""

from kbsync.batches import Batches
from kbsync.records import Crawl, Job, Plan, Run
from kbsync.steps.context import Context
from kbsync.store import pages, runs, sources, vectors
from kbsync.store.runs import Tally


def prune(context: Context, run: Run) -> bool:
    """Returns whether the run was complete."""
    batches = Batches(context.storage, run.folder)
    plan = batches.read("plan", Plan)
    with context.database.session() as session, session.transaction():
        profile = vectors.hold_profile(session)
        runs.check_lease(session, run)
        tally = runs.tally(session, run)
        confirmed = [url for url in plan.confirmed if url not in tally.failed]
        pages.mark_crawled(session, run.source, confirmed, batches.read("job", Job).now)
        if complete := is_complete(batches.read("crawl", Crawl), plan, tally):
            sources.record_doubts(session, run.source, plan.doubts)
            pages.forget_left_out(session, run.source, plan.forgotten)
            pages.remove(session, run.id, run.source, profile, plan.gone)
    return complete


def is_complete(crawl: Crawl, plan: Plan, tally: Tally) -> bool:
    return not crawl.stopped and tally.batches == plan.batches and tally.token_cap is None
