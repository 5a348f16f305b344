"""What earlier runs changed, and the copies that they replaced."""

from datetime import datetime

from msgspec import Struct, msgpack

from kbsync.content.diff import changed_sections, unified_diff
from kbsync.records import Body, Fingerprint
from kbsync.reports import Change, Changes
from kbsync.store.pages import decode_body, decode_fingerprint
from kbsync.store.session import Session


class OldCopy(Struct):
    url: str
    source: str
    title: str
    version: str
    body: Body
    fingerprint: Fingerprint | None


def changes(
    session: Session,
    limit: int,
    source: str | None = None,
    run_id: int | None = None,
    since: datetime | None = None,
) -> Changes:
    """With neither a run nor a time, those of each source's last run that changed anything."""
    rows = session.run("changes", source=source, run_id=run_id, since=since, limit=limit).fetchall()
    found = []
    for _, before, after, *fields in rows:
        change = Change(*fields)
        if before is not None and after is not None:
            change.sections = changed_sections(before, after)
        if after is not None or (before is not None and change.kind == "removed"):
            change.diff = unified_diff(before or "", after or "")
        found.append(change)
    return Changes(found, rows[0][0] if rows else 0)


def old_copies(
    session: Session, since: datetime, urls: list[str] | None = None, run_id: int | None = None
) -> list[OldCopy]:
    rows = session.run("old_copies", since=since, urls=urls, run_id=run_id)
    return [
        OldCopy(
            url,
            source,
            title,
            version or "",
            decode_body(text, anchors),
            decode_fingerprint(content),
        )
        for url, source, title, version, text, anchors, content in rows
    ]


def dependants(session: Session, urls: list[str]) -> list[str]:
    """The pages that leave some of their text to these."""
    return session.column("dependants", urls=urls)


def mark_restored(session: Session, overruled: dict[str, Fingerprint | None]) -> None:
    rows = [
        {"url": url, "overruled": served and msgpack.encode(served)}
        for url, served in overruled.items()
    ]
    session.run_many("mark_restored", rows)
