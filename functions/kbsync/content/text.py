"""Small operations on text that the rest of `content` shares."""

import hashlib
import re

_CONTROLS = re.compile("[\x00\ud800-\udfff]")
_TARGET = r"\((?:<[^<>\n]*+>|(?:[^()\s\\]++|\\.|\([^()\s]*+\))*+)(?:\s+\"[^\"\n]*+\")?\)"
_LABEL = r"(?:[^\[\]\\]++|\\.|\[[^\[\]]*+\](?:" + _TARGET + r")?)*+"
# Code comes first, so that what looks like a link inside it is passed over.
_MARKUP = re.compile(
    r"(?P<code>(?P<fence>`{3,}+|~{3,}+)[^`\n]*+\n(?s:.*?)(?:(?P=fence)|\Z)"
    r"|(?P<ticks>`{1,2}+)[^\n]{1,1000}?(?P=ticks)|`++|~++)"
    r"|\\(?P<escaped>[\\`*_\[\]<>#+.!|~&-])"
    r"|!?\[(?P<label>" + _LABEL + r")\]" + _TARGET
)
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")


def storable(text: str) -> str:
    """Without the characters that Postgres or UTF-8 cannot hold."""
    return _CONTROLS.sub("", text)


def without_links(markdown: str) -> str:
    """The markdown as it is embedded: links reduced to their text, and no escapes."""
    return _MARKUP.sub(_plain, markdown)


def _plain(match: re.Match[str]) -> str:
    label = match["label"]
    if label is None:
        return match["code"] or match["escaped"]
    return without_links(label) if "]" in label or "\\" in label else label


def words(text: str) -> list[str]:
    """Lower-case words. In scripts without spaces, each character counts as one."""
    return WORD.findall(text.lower())


def digest(*parts: str | bytes) -> int:
    """A stable, positive 63-bit hash."""
    data = b"\0".join(part if isinstance(part, bytes) else part.encode() for part in parts)
    return int.from_bytes(hashlib.sha256(data).digest()[:8]) >> 1
