"""The Outcrawl fetcher: decides from the free look whether a page has to be bought."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from kbsync.content.fingerprint import Page
from kbsync.content.html import has_hash_routes
from kbsync.content.links import absolute, absolute_links
from kbsync.content.markdown import visible_text
from kbsync.content.text import digest, storable, words
from kbsync.crawl.looking import Look, Looker, visit_for_page, visit_for_status
from kbsync.crawl.urls import links_on_host, url_key
from kbsync.errors import Unreadable
from kbsync.records import Body, Job, Known, Outcome, Trail, Visit, pack_links

if TYPE_CHECKING:
    from kbsync.crawl.outcrawl import OutcrawlClient

REREAD_DAYS = 30
BAD_COPY_WARNINGS = {
    "empty_capture",
    "blocked_interstitial",
    "partial_document",
    "render_incomplete",
    "source_truncated",
    "login_redirect",
    "degraded_document",
    "challenge_budget_exhausted",
}


class Buyer:
    def __init__(self, job: Job, looker: Looker, client: "OutcrawlClient | None") -> None:
        self.job = job
        self.looker = looker
        # None in a dry run, which counts what it would buy.
        self.client = client
        self.would_buy = 0
        self.today = job.now.toordinal()

    def _is_due(self, known: Known) -> bool:
        """Each page has its day in the month to be read again, whatever the free look says."""
        days_since_its_day = (self.today - digest(url_key(known.url))) % REREAD_DAYS
        return known.trail.paid_on < self.today - days_since_its_day

    async def complete(self, look: Look) -> Look:
        """The page as Outcrawl reads it, or as it last did if the look shows no change."""
        visit, url = look.visit, look.visit.url
        if visit.outcome != Outcome.READ and not look.refused:
            return look
        known = self.looker.reusable(url)
        # Only a page that was read has a trail.
        if known and known.url == url and visit.trail and not self._is_due(known):
            if look.page is None:
                return look
            if known.trail.evidence in _evidence(look):
                bought = {name: getattr(known.trail, name) for name in _BOUGHT_FIELDS}
                trail = replace(visit.trail, **bought)
                return Look(Visit(url, Outcome.READ, fingerprint=known.last_served, trail=trail))
        if self.client is None:
            self.would_buy += 1
            return _estimate(look, self.looker.known.get(url_key(url)))
        if look.page is None and visit.outcome == Outcome.READ:
            # Trust is judged anew with each purchase, and that takes the served text.
            return await self.complete(await self.looker.look(url, reread=True))
        try:
            return self._combine(look, await self.client.read(url))
        except Unreadable as error:
            return Look(Visit(url, Outcome.FAILED, str(error)))

    def _combine(self, look: Look, document: Mapping[str, Any]) -> Look:
        url = look.visit.url
        codes = {warning.get("code") for warning in document.get("warnings") or []}
        status = document.get("statusCode") or 200
        if status >= 400 and "blocked_interstitial" not in codes:
            if look.visit.outcome == Outcome.READ:
                # The two disagree, and a page that one of them can read is not gone.
                return Look(Visit(url, Outcome.FAILED, f"answers {status} to Outcrawl"))
            return Look(visit_for_status(url, status))
        if bad := codes & BAD_COPY_WARNINGS:
            return Look(Visit(url, Outcome.FAILED, f"Outcrawl reports {', '.join(sorted(bad))}"))
        final = absolute(url, document.get("url") or url)
        if url_key(final) != url_key(url) and self.client:
            self.client.keep(document)
            return Look(Visit(url, Outcome.REDIRECT, target=final))

        markdown = storable(document.get("markdown") or "")
        if look.refused and look.page and _seen(markdown) <= Counter(words(look.page.served_text)):
            # Outcrawl got no further than the free look did.
            return look
        metadata = document.get("metadata") or {}
        references = [link for link in document.get("links") or [] if isinstance(link, str)]
        rendered = links_on_host(url, absolute_links(final, references))
        served = look.page if look.visit.outcome == Outcome.READ else None
        page = replace(
            served or Page(Body("")),
            body=Body(markdown, served.body.anchors if served else []),
            title=metadata.get("title") or "",
            language=metadata.get("language") or (served.language if served else ""),
            links=list(dict.fromkeys([*look.links, *rendered])),
            hash_routes=has_hash_routes(references),
        )
        trail = look.visit.trail or Trail(self.looker.reader)
        trail = replace(
            trail,
            rendered_links=pack_links(sorted({*page.links} - {*(served.links if served else [])})),
            evidence=_trusted_evidence(look, page, metadata),
            paid_on=self.today,
        )
        return Look(visit_for_page(url if served else final, page, trail), page)


_BOUGHT_FIELDS = ("rendered_links", "evidence", "paid_on")


def _seen(markdown: str) -> Counter[str]:
    return Counter(words(visible_text(markdown)))


def _evidence(look: Look) -> tuple[int, ...]:
    """Digests that change when the main content does, and when any text on the page does."""
    served, content, trail = look.page, look.visit.fingerprint, look.visit.trail
    if not (served and content and trail):
        return ()
    if served.pdf:
        return trail.served, trail.served
    about = (content.title, content.language, content.listing, content.canonical)
    main = digest(content.hash, str(content.anchors), *about)
    return main, digest(str(main), *served.served_text.split())


def _trusted_evidence(look: Look, bought: Page, metadata: Mapping[str, Any]) -> int:
    """The digest to watch, or 0 if Outcrawl returned words that the served page lacks."""
    served, evidence = look.page, _evidence(look)
    if not served or not evidence:
        return 0
    of_main, of_whole = evidence
    if served.pdf:
        return of_main
    wanted = _seen(bought.body.markdown)
    beyond_main = wanted - _seen(served.body.markdown)
    if not beyond_main:
        return of_main
    in_page = Counter(words(served.served_text))
    beyond_page = sum(wanted[word] > in_page[word] for word in beyond_main)
    # When no script ran, a few odd words come from the conversion and not from the page.
    slack = wanted.total() // 50 if metadata.get("readFrom") == "served" else 0
    return of_whole if beyond_page <= slack else 0


def _estimate(look: Look, known: Known | None) -> Look:
    """In a dry run the free look stands in, unless it is known to say too little."""
    if known and known.last_served and not known.trail.evidence:
        visit = Visit(known.url, Outcome.READ, fingerprint=known.last_served, trail=known.trail)
        return Look(visit)
    return look
