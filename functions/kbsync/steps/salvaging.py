"""Keeps the new pages that a run bought and did not get to store, so that the next need not."""

from itertools import count

from kbsync.batches import Batches
from kbsync.records import Run, Task, Visit
from kbsync.store import pages
from kbsync.store.session import Session

NOT_YET_STORED = "bought, and not yet stored"


def salvage(session: Session, batches: Batches, run: Run) -> None:
    """They wait among the left-out pages, which a run reuses while the free look agrees."""
    known = {page.url for page in pages.known(session, run.source)}
    for blob in count():
        if (visits := batches.find(f"visits-{blob}", list[Visit])) is None:
            return
        tasks = [
            Task(v.url, "leave out", v.fingerprint, v.trail, v.body, reason=NOT_YET_STORED)
            for v in visits
            if v.body and v.fingerprint and v.trail and v.trail.evidence and v.url not in known
        ]
        bodies = batches.bodies([task.body for task in tasks if task.body])
        pages.leave_out(session, run.source, list(zip(tasks, bodies, strict=True)))
