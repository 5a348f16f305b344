"""Compares what should be stored with what is, and names the work between the two."""

from collections import defaultdict

from kbsync.crawl.editions import version_of
from kbsync.crawl.urls import url_key
from kbsync.records import Known, Task, Trail
from kbsync.steps.planning.duplicates import share_sections
from kbsync.steps.planning.state import State


def make_tasks(state: State) -> dict[str, Task]:
    wanted = {
        state.visits[key].url: (page, version_of(state.editions, key))
        for key, page in state.served.items()
    }
    leaving = state.gone.keys() | state.moved.keys()
    kept = {
        url: page for url, page in state.live.items() if url not in wanted and url not in leaving
    }
    # A restored page stands alone, and one taken over from a script has no known sections.
    sharing = {u: (p.fingerprint, p.version) for u, p in kept.items() if not p.restored}
    ceded = share_sections(wanted | sharing)
    replaces = defaultdict(list)
    for url, home in state.moved.items():
        replaces[state.visits[home].url].append(url)

    tasks = {}
    for url, (page, version) in wanted.items():
        visit, before = state.visits[url_key(url)], state.live.get(url)
        task = Task(url, "write", page, visit.trail or Trail(), visit.body, version=version)
        task.ceded, task.replaces = ceded.get(url, {}), replaces.get(url, [])
        if not before or before.restored or task.replaces or _differs(state, before, task):
            tasks[url] = task
        elif (page, task.trail) != (before.fingerprint, before.trail):
            tasks[url] = Task(url, "refresh", page, task.trail)
    for url, before in kept.items():
        task = Task(url, "write", before.fingerprint, before.trail, served=False)
        task.version, task.ceded = before.version, ceded.get(url, {})
        seen = state.visits.get(url_key(url)) if url in state.pinned and before.overruled else None
        task.trail = (seen and seen.trail) or before.trail
        if before.fingerprint.hash and _differs(state, before, task):
            tasks[url] = task
        elif task.trail != before.trail:
            tasks[url] = Task(url, "refresh", before.fingerprint, task.trail)
    tasks |= _leaving_out(state)
    _order_handovers(state, tasks)
    return tasks


def _differs(state: State, before: Known, task: Task) -> bool:
    return not before.fingerprint.same_content(task.fingerprint) or (
        (before.version, before.ceded, before.pipeline)
        != (task.version, task.ceded, state.job.pipeline)
    )


def _leaving_out(state: State) -> dict[str, Task]:
    tasks = {}
    for key, reason in state.left_out.items():
        visit = state.visits[key]
        url, page, trail = visit.url, visit.fingerprint, visit.trail
        # A live page is set aside only by a merge. Otherwise prune has to remove it first.
        if not page or not trail or (url in state.live and url not in state.moved):
            continue
        before = state.stored_aside.get(url)
        if not before or not before.fingerprint.same_content(page) or before.left_out != reason:
            tasks[url] = Task(url, "leave out", page, trail, visit.body, reason=reason)
        elif (page, trail) != (before.fingerprint, before.trail):
            tasks[url] = Task(url, "refresh", page, trail)
    return tasks


def _order_handovers(state: State, tasks: dict[str, Task]) -> None:
    """A page gives text up only together with the page that takes it over."""
    writes = {url: task for url, task in tasks.items() if task.action == "write"}
    writer_of = writes | {old: task for task in writes.values() for old in task.replaces}
    # Pages that stood in for a duplicate, and have changed.
    changed = {
        before.fingerprint.text: task
        for url, task in writer_of.items()
        if (before := state.live.get(url)) and before.fingerprint.text != task.fingerprint.text
    }
    for url, task in writes.items():
        for old in (url, *task.replaces):
            for section, holder in state.live[old].ceded.items() if old in state.live else ():
                giver = writer_of.get(holder)
                if giver and giver is not task and task.ceded.get(section) != giver.url:
                    giver.needs.append(url)
        if url in state.stored_aside and (giver := changed.get(task.fingerprint.text)):
            giver.needs.append(url)
    for url, task in tasks.items():
        if task.action == "leave out" and url in writer_of:
            task.needs.append(writer_of[url].url)
        task.needs = sorted(set(task.needs) - {url})
