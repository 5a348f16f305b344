"""Reads a page that is served as markdown. The text is taken as it is."""

import re
from typing import Any

import pyromark
import turbohtml

from kbsync.content.fingerprint import Page
from kbsync.content.links import absolute_links
from kbsync.content.sections import FRONT_MATTER
from kbsync.content.text import storable
from kbsync.records import Body


def read_markdown(url: str, text: str) -> Page:
    text = storable(text)
    front = FRONT_MATTER.match(text)
    title = re.search(r"(?m)^title:(.*)", front[1]) if front else None
    return Page(
        Body(text),
        title=title[1].strip().strip("\"'") if title else "",
        links=absolute_links(url, link_targets(text)),
    )


def link_targets(markdown: str) -> list[str]:
    events: Any = pyromark.events(markdown)
    tags = (event["Start"] for event in events if "Start" in event)
    return [tag["Link"]["dest_url"] for tag in tags if isinstance(tag, dict) and "Link" in tag]


def visible_text(markdown: str) -> str:
    """What a reader would see, without any markup."""
    html = pyromark.html(FRONT_MATTER.sub("", markdown), options=pyromark.Options.ENABLE_TABLES)
    return " ".join(turbohtml.parse(html, positions=False).remove("script, style").strings)
