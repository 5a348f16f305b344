import asyncio

import pytest

from kbsync.config import Source
from kbsync.content.links import absolute
from kbsync.crawl import locating
from kbsync.crawl.scope import Scope
from kbsync.crawl.urls import url_key
from kbsync.errors import KbsyncError
from kbsync.records import Editions, Job

ROOT = "https://example.com/docs/"


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("a/", "HTTPS://EXAMPLE.com:443/docs/./a/index.html?utm_source=x#top", True),
        ("é~", "%c3%a9%7E", True),
        ("a?x=1&y=2", "a?y=2&gclid=3&x=1", True),
        ("a", "A", False),
        ("a/b", "a%2Fb", False),
        ("a?ref=1", "a?ref=2", False),
    ],
)
def test_url_keys(one, other, same):
    assert (url_key(absolute(ROOT, one)) == url_key(absolute(ROOT, other))) == same


@pytest.mark.parametrize(
    ("glob", "matched", "unmatched"),
    [
        ("/docs/api/*", "api/a", "api/a/b"),
        ("api/**", "api", "api-old/a"),
        ("api/", "api/a/b", "x/api/a"),
        ("**/old/**", "old/a", "older/a"),
        ("**/*.pdf", "a/b.pdf", "a/b.html"),
        (f"{ROOT}a b/*", "a%20b/c", "a/c"),
    ],
)
def test_globs(glob, matched, unmatched):
    scope = Scope(Job(Source(ROOT, exclude=[glob]), "http", None), ROOT, Editions())
    assert [bool(scope.why_skipped(ROOT + path)) for path in (matched, unmatched)] == [True, False]


def test_a_public_site_cannot_redirect_a_new_source_inward(monkeypatch):
    async def reach(host):
        return {"public" if host.endswith(".example") else "lan"}

    monkeypatch.setattr(locating, "_reach", reach)
    asyncio.run(locating._refuse_inward("https://a.example/", "https://b.example/"))
    with pytest.raises(KbsyncError, match="private address"):
        asyncio.run(locating._refuse_inward("https://a.example/", "http://intranet/"))
