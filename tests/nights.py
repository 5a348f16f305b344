"""A site that changes at random, with the design's invariants checked after each night."""

import hashlib
from collections import Counter

from kbsync.content.sections import sections_of
from kbsync.operations.inspecting import status
from kbsync.records import Body
from tests.standins.site import Reply, html, prose, redirect

BREAKAGES = {
    "503": Reply(status=503),
    "403": Reply(status=403),
    "empty": Reply(""),
    "bot check": html("# Just a moment...\n\nChecking your browser."),
    "sign-in": redirect("/login", 302),
}
SHARED = [f"## Shared {n}\n\n{prose(('shared', n), 48)}" for n in range(3)]


class Nights:
    def __init__(self, world):
        self.world = world
        self.texts = {}
        self.redirects = {}
        self.broken = {}
        self.serial = 0
        self.embedded = Counter()
        world.call(status, [])
        for number in range(6):
            self.add(number)

    def _fresh(self):
        self.serial += 1
        return self.serial

    def _pick(self, number):
        return sorted(self.texts)[number % len(self.texts)]

    def _address(self, number):
        return f"/docs/{'abc'[number % 3]}{'/x' * (number % 2)}{self._fresh()}"

    def add(self, number):
        shared = SHARED[: number % 4]
        own = f"# Page {self._fresh()}\n\n{prose(self.serial, 12 if len(shared) > 1 else 48)}"
        self.texts[self._address(number)] = [own, *shared]

    def edit(self, number):
        sections = self.texts[self._pick(number)]
        place = number // 7 % len(sections)
        heading = sections[place].split("\n")[0]
        sections[place] = f"{heading}\n\n{prose(self._fresh(), 48 if place else 24)}"

    def copy(self, number):
        self.texts[self._address(number)] = list(self.texts[self._pick(number)])

    def move(self, number):
        old, new = self._pick(number), self._address(number)
        self.texts[new] = self.texts.pop(old)
        if number % 3:
            self.redirects[old] = new
        self.redirects = {a: new if b == old else b for a, b in self.redirects.items()}

    def delete(self, number):
        if len(self.texts) > 3:
            del self.texts[self._pick(number)]

    def break_page(self, number):
        self.broken[self._pick(number)] = [*BREAKAGES.values()][number // 3 % len(BREAKAGES)]

    def mend(self, number):
        self.broken.clear()

    def redeploy(self, number):
        self.world.site.deploy += 1

    CHANGES = (add, edit, edit, copy, move, delete, delete, break_page, mend, mend, redeploy)

    def publish(self):
        pages = {path: html("\n\n".join(sections)) for path, sections in self.texts.items()}
        pages |= {old: redirect(new) for old, new in self.redirects.items()}
        pages["/docs/"] = html(f"# Home\n\n{prose('home')}", self.texts)
        self.world.site.pages = pages | {
            p: bad for p, bad in self.broken.items() if p in self.texts
        }

    def stored(self):
        rows = self.world.sql("select url, markdown from kb_pages")
        return {url.removeprefix(self.world.site.origin): markdown for url, markdown in rows}

    def night(self, confirm=False):
        world, before = self.world, self.stored()
        self.publish()
        report = world.sync(confirm=confirm)
        assert not report.error
        after = self.stored()
        for path in before:
            if path in self.broken and path in self.texts:
                assert after.get(path) == before[path], "a bad fetch changed a good copy"
            elif path not in after:
                assert path not in self.texts or self._has_twin(path), "removed without evidence"
                restorable = (
                    "select old_markdown from kb_history where old_url = %s and run_id = %s"
                )
                assert world.sql(restorable, world.site.url(path), report.run) == [(before[path],)]
        self.embedded.update(world.openai.texts)
        assert max(self.embedded.values()) == 1, "text was embedded twice"
        check_whole(world.sql(SNAPSHOT))
        if report.outcome == "done":
            everything = "".join(row[2] for row in world.chunks())
            for path, sections in self.texts.items():
                facts = (section.split("\n")[-1] for section in sections)
                assert path in self.broken or all(fact in everything for fact in facts)
        return report

    def settle(self):
        """Once nothing fails or is held, the chunks are those of a sync from scratch."""
        self.broken.clear()
        if self.night().holds:
            assert self.night(confirm=True).outcome == "done"
        incremental, scratch = self.world.chunks(), self.world.from_scratch()
        assert incremental == scratch, set(incremental) ^ set(scratch)
        self.night()
        assert (self.world.openai.requests, self.world.outcrawl.bought) == ([], [])

    def _has_twin(self, path):
        return list(self.texts.values()).count(self.texts[path]) > 1


# One statement, so one instant.
SNAPSHOT = """
    select url, hash, markdown, array(select content from kb_chunks c where c.url = p.url)
    from kb_pages p
    union all
    select url, null, null, array[content] from kb_chunks where url not in (select url from kb_pages)
"""


def check_whole(snapshot):
    """No page has a chunk that its markdown lacks, and all its text is in some chunk."""
    everywhere = {content for *_, contents in snapshot for content in contents}
    for url, digest, markdown, contents in snapshot:
        assert markdown is not None, f"{url} has chunks and no page"
        assert digest == hashlib.sha256(markdown.encode()).hexdigest()
        sections = {section.plain for section in sections_of(Body(markdown))}
        assert contents and set(contents) <= sections, f"{url} is torn"
        assert sections <= everywhere, f"{url} has lost text"
