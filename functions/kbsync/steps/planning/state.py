"""What the planning rules read and decide. Pages on the site go by key, stored ones by URL."""

from datetime import timedelta

from msgspec.structs import replace

from kbsync.crawl.urls import url_key
from kbsync.records import Crawl, Doubt, Fingerprint, Job, Known, Outcome, Visit

DOUBT_RUNS = 3
DOUBT_TIME = timedelta(days=2)


class State:
    def __init__(self, job: Job, crawl: Crawl, known: list[Known], visits: list[Visit]) -> None:
        self.job = job
        self.crawl = crawl
        self.start = url_key(crawl.start)
        self.editions = crawl.editions
        self.confirmed = set(job.confirmed)
        # Sorted, so that nothing depends on the order in which pages arrived.
        self.visits = {url_key(visit.url): visit for visit in sorted(visits, key=lambda v: v.url)}
        known = sorted(known, key=lambda page: page.url)
        self.live = {page.url: page for page in known if not page.left_out}
        self.stored_aside = {page.url: page for page in known if page.left_out}
        self.live_at = {url_key(url): page for url, page in self.live.items()}

        # Pages that were read and are still candidates for the knowledge base.
        self.served: dict[str, Fingerprint] = {
            key: visit.fingerprint for key, visit in self.visits.items() if visit.fingerprint
        }
        self.read = len(self.served)
        # Pages that were read and are not wanted, each with the reason.
        self.left_out: dict[str, str] = {}
        # For a duplicate, the page that stands for it.
        self.originals: dict[str, str] = {}

        # Stored pages that stay as they are, whatever the site says.
        self.pinned: set[str] = set()
        self.held: dict[str, str] = {}
        self.failed: dict[str, str] = {}
        self.gone: dict[str, str] = {}
        # Each old URL, and the key of the page that takes its place.
        self.moved: dict[str, str] = {}
        self.doubts: dict[str, Doubt] = {}

    def overrule(self, key: str, outcome: Outcome, reason: str) -> None:
        """Treats a page that was read as if it had not been."""
        self.served.pop(key, None)
        self.visits[key] = replace(self.visits[key], outcome=outcome, detail=reason)

    def hold(self, url: str, reason: str) -> bool:
        """False if the user has confirmed this page's change."""
        if url not in self.confirmed:
            self.held[url] = reason
        return url not in self.confirmed

    def doubt(self, url: str, kind: str) -> bool:
        """Counts one more run of a suspicion. True once it has lasted long enough."""
        doubt = self.job.doubts.get(url)
        if doubt is None or doubt.kind != kind:
            doubt = Doubt(kind, self.job.now, 0)
        self.doubts[url] = doubt = replace(doubt, runs=doubt.runs + 1)
        lasted = self.job.now - doubt.since >= DOUBT_TIME
        return doubt.runs >= DOUBT_RUNS and lasted and not self.crawl.stopped
