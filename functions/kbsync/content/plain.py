"""Markdown as it is embedded and indexed: what it says, without what only styles or links it."""

import html
import re

_TARGET = r"\((?:<[^<>\n]*+>|(?:[^()\s\\]++|\\.|\([^()\s]*+\))*+)(?:\s+\"[^\"\n]*+\")?\)"
_LABEL = r"(?:[^\[\]\\]++|\\.|\[[^\[\]]*+\](?:" + _TARGET + r")?)*+"
# Code is matched too, so that what looks like markup inside it is passed over. Each branch starts
# with a plain character, which lets the engine skip ahead to the next one.
_MARKUP = re.compile(
    r"`(?:``(?P<more_ticks>`*+)[^`\n]*+\n(?P<ticked>(?s:.*?))(?:```(?P=more_ticks)|\Z)"
    r"|`(?P<quoted>[^`][^\n]{0,1000}?)``|(?P<code>[^`\n]++)`|`*+)"
    r"|~~(?:~(?P<more_waves>~*+)[^\n]*+(?P<waved>(?s:.*?))(?:~~~(?P=more_waves)|\Z)|~*+)"
    r"|\\(?P<escaped>[\\`*_\[\]<>#+.!|~&=-])"
    r"|\*(?<![\w*]\*)\*{0,2}+(?P<stressed>[^\s*][^*\n]{0,500}+)(?<![\s\\])\*{1,3}+(?!\w)"
    rf"|!\[(?P<alt>{_LABEL})\]{_TARGET}|\[(?P<label>{_LABEL})\]{_TARGET}"
    r"|<img (?>[^<>]*?\balt=\"(?P<described>[^\"<>]*+)\")[^<>]*+>"
    r"|<(?:/a|(?:a|img) [^<>]*+)>(?P<tag>)"
    r"|&(?P<entity>(?:\w{2,10}|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});)"
    r"|\|(?<![^\n]\|)(?: *+:?-++:? *+\|)++\n(?P<rule>)"
)
_FENCE_LINE = re.compile(r"(?m)^[ >]*+(?:```++|~~~++)(.*\n?)")
# Which lines to highlight or number, which shifts with every edit to the code.
_LINE_NUMBERS = re.compile(r'(?<!\S)\w++="[\d ,-]++"|\{[\d ,-]++\}')
_MORE_MARKUP = re.compile(r"[`*\\<&]|\]\(")
# Only HTML's own tags go. Those of MDX components often hold facts in their attributes.
_INLINE_TAG = re.compile(r"</?(?:a|b|i|u|em|strong|code|kbd|span|font|small)(?:\s[^<>]*+)?>")
_BLOCK_TAG = re.compile(
    r"</?(?:p|div|pre|br|h[1-6r]|[uod]l|li|d[td]|table|t(?:head|body|[rhd])|details|summary)"
    r"(?:[\s/][^<>]*+)?>"
)
_HTML_PARAGRAPH = re.compile(r"(?=<(?:p|pre|h[1-6]|li|dt|tr)[\s>])")


def plain_block(kind: str, markdown: str) -> str:
    """The same however the block is wrapped, indented or padded."""
    if kind == "HtmlBlock":
        return "\n\n".join(filter(None, map(_plain_html, html_paragraphs(markdown))))
    plain = plain_text(markdown)
    if kind == "Paragraph":
        return " ".join(plain.split())
    return "\n".join([" ".join(line) for line in map(str.split, plain.split("\n")) if line])


def html_paragraphs(source: str) -> list[str]:
    return [part.strip() for part in _HTML_PARAGRAPH.split(source) if part.strip()]


def _plain_html(source: str) -> str:
    return " ".join(plain_text(_BLOCK_TAG.sub(" ", _INLINE_TAG.sub("", source))).split())


def plain_text(markdown: str) -> str:
    """Without link targets, escapes, entities, emphasis, code marks or a table's rule."""
    return _MARKUP.sub(_plain, markdown)


def _plain(match: re.Match[str]) -> str:
    kind = match.lastgroup
    if kind is None:
        return match[0]
    if kind in ("ticked", "waved"):
        return _FENCE_LINE.sub(_caption, match[0]).rstrip()
    if kind == "entity":
        return html.unescape(match[0])
    text = match[kind]
    holds_prose = kind in ("label", "alt", "stressed")
    return plain_text(text) if holds_prose and _MORE_MARKUP.search(text) else text


def _caption(fence: re.Match[str]) -> str:
    """A fence's language and title."""
    caption = " ".join(_LINE_NUMBERS.sub("", fence[1]).split())
    return f"{caption}\n" if caption else ""
