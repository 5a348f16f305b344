import random
import threading
from contextlib import contextmanager

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from kbsync.batches import Batches
from kbsync.errors import TransientError
from kbsync.records import Crawl, Job, Known
from kbsync.steps.begin import begin
from kbsync.steps.crawl import crawl
from kbsync.steps.plan import plan, read_visits
from kbsync.steps.planning import decide
from kbsync.steps.prune import prune
from kbsync.steps.report import report
from kbsync.steps.sync import sync
from kbsync.store.session import Session
from tests.nights import SNAPSHOT, Nights, check_whole
from tests.world import World

changes = st.lists(st.tuples(st.sampled_from(Nights.CHANGES), st.integers(0, 200)), max_size=5)


@pytest.fixture(autouse=True)
def small_batches_and_no_waiting(monkeypatch):
    monkeypatch.setattr("kbsync.steps.planning.batching.BATCH_BYTES", 1)
    monkeypatch.setattr("kbsync.crawl.site.ATTEMPTS", 1)


@pytest.mark.parametrize("crawler", ["http", "outcrawl"])
def test_random_nights(server, tmp_path, crawler):
    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.nights = Nights(World(server, tmp_path, crawler))
            self.nights.night()

        def change(self, steps):
            for step, number in steps:
                step(self.nights, number)

        @rule(steps=changes)
        def night(self, steps):
            self.change(steps)
            self.nights.night()

        @rule(steps=changes, statements=st.integers(10, 150))
        def night_that_dies(self, steps, statements):
            self.change(steps)
            self.nights.publish()
            with dying_after(statements), pytest.raises(TransientError):
                self.nights.world.sync()
                raise TransientError("it outlived its statements")
            check_whole(self.nights.world.sql(SNAPSHOT))

        def teardown(self):
            with self.nights.world:
                self.nights.settle()

    options = settings(
        max_examples=8,
        stateful_step_count=8,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Machine, settings=options)


@contextmanager
def dying_after(statements):
    """From some statement on, none reaches the database, as if the process were dead."""
    left, real = iter(range(statements)), Session.run

    def run(session, *args, **values):
        if next(left, None) is None:
            raise TransientError("dead")
        return real(session, *args, **values)

    threads = set(threading.enumerate())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Session, "run", run)
        yield
        for thread in set(threading.enumerate()) - threads:
            if thread.name.startswith("batch"):
                thread.join()


def test_each_step_is_safe_to_run_twice_and_the_plan_ignores_order(world):
    nights, rng = Nights(world), random.Random(1)
    nights.night()
    for step in (Nights.edit, Nights.copy, Nights.move, Nights.delete, Nights.add) * 2:
        step(nights, rng.randrange(200))
    nights.publish()
    request = world.request()
    request.execution = "an execution"
    with world.context() as context, context.database.session() as lease:
        (run,) = {begin(context, request, lease) for _ in range(2)}
        assert all(crawl(context.storage, run, context.secrets) for _ in range(2))
        (count,) = {plan(context.storage, run) for _ in range(2)}

        batches = Batches(context.storage, run.folder)
        job, site, known = (
            batches.read("job", Job),
            batches.read("crawl", Crawl),
            batches.read("known", list[Known]),
        )
        visits = read_visits(batches, site, known)
        shuffled = (rng.sample(records, len(records)) for records in (known, visits))
        assert decide(job, site, *shuffled) == decide(job, site, known, visits)

        assert not prune(context, run)
        for batch in [*range(count)] * 2:
            sync(context, run, batch)
        assert prune(context, run) and prune(context, run)
        assert report(context, run) == report(context, run)
    assert world.chunks() == world.from_scratch()
    assert (
        world.sql(
            "select url, kind from kb_history where run_id = 2 group by 1, 2, old_url having count(*) > 1"
        )
        == []
    )
