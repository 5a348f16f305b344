"""Every decision that needs the whole site, as a pure function of the visits and what is known."""

from typing import NamedTuple

from kbsync.records import Crawl, Job, Known, Plan, Task, Visit
from kbsync.reports import Step
from kbsync.steps.planning.batching import into_groups
from kbsync.steps.planning.duplicates import merge_duplicates
from kbsync.steps.planning.explaining import explain, refuse_empty, trace
from kbsync.steps.planning.fates import settle_fates
from kbsync.steps.planning.holds import hold_bad_copies
from kbsync.steps.planning.leaving_out import drop_not_found_pages, leave_out
from kbsync.steps.planning.removals import settle_removals
from kbsync.steps.planning.state import State
from kbsync.steps.planning.tasks import make_tasks


class Decision(NamedTuple):
    plan: Plan
    # The tasks of one group commit together.
    groups: list[list[Task]]
    trace: list[Step]


def decide(job: Job, crawl: Crawl, known: list[Known], visits: list[Visit]) -> Decision:
    state = State(job, crawl, known, visits)
    drop_not_found_pages(state)
    refuse_empty(state)
    hold_bad_copies(state)
    leave_out(state)
    merge_duplicates(state)
    settle_fates(state)
    settle_removals(state)
    return Decision(explain(state), into_groups(make_tasks(state)), trace(state))
