"""Small operations on text that the rest of `content` shares."""

import hashlib
import re

_CONTROLS = re.compile("[\x00\ud800-\udfff]")
_TARGET = r"\((?:<[^<>\n]*+>|(?:[^()\s\\]++|\\.|\([^()\s]*+\))*+)(?:\s+\"[^\"\n]*+\")?\)"
_LABEL = r"(?:[^\[\]\\]++|\\.|\[[^\[\]]*+\](?:" + _TARGET + r")?)*+"
# Code is matched too, so that what looks like a link inside it is passed over. Each branch starts
# with a plain character, which lets the engine skip ahead to the next one.
_MARKUP = re.compile(
    r"`(?:``(`*+)[^`\n]*+\n(?s:.*?)(?:```\1|\Z)|`[^`][^\n]{0,1000}?``|[^`\n]++`|`*+)"
    r"|~~(?:~(~*+)[^\n]*+(?s:.*?)(?:~~~\2|\Z)|~*+)"
    r"|\\(?P<escaped>[\\`*_\[\]<>#+.!|~&-])"
    rf"|!\[(?P<alt>{_LABEL})\]{_TARGET}|\[(?P<label>{_LABEL})\]{_TARGET}"
)
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
_WORD = re.compile(r"\w+")


def storable(text: str) -> str:
    """Without the characters that Postgres or UTF-8 cannot hold."""
    return _CONTROLS.sub("", text)


def without_links(markdown: str) -> str:
    """The markdown as it is embedded: links reduced to their text, and no escapes."""
    return _MARKUP.sub(_plain, markdown)


def _plain(match: re.Match[str]) -> str:
    if match.lastgroup is None:
        return match[0]
    text = match[match.lastgroup]
    return without_links(text) if "](" in text or "\\" in text[:-1] else text


def words(text: str) -> list[str]:
    """Lower-case words. In scripts without spaces, each character counts as one."""
    return _WORD.findall(_UNSPACED.sub(r" \g<0> ", text).lower().replace("_", " "))


def digest(*parts: str | bytes) -> int:
    """A stable, positive 63-bit hash."""
    data = b"\0".join(part if isinstance(part, bytes) else part.encode() for part in parts)
    return int.from_bytes(hashlib.sha256(data).digest()[:8]) >> 1
