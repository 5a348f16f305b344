"""Language codes: the ones that name a site's locales, and the one a text is written in."""

import re

from turbohtml.detect import LanguageDetection, detect_language

from kbsync.content.plain import plain_text

# ISO 639-3, which the detector speaks, and ISO 639-1, which the web does.
_PAIRS = """ara:ar ben:bn bul:bg cat:ca ces:cs cmn:zh dan:da deu:de ell:el eng:en est:et fin:fi
fra:fr heb:he hin:hi hrv:hr hun:hu ind:id ita:it jpn:ja kor:ko lav:lv lit:lt nld:nl nob:no pes:fa
pol:pl por:pt ron:ro rus:ru slk:sk slv:sl spa:es srp:sr swe:sv tam:ta tha:th tur:tr ukr:uk
urd:ur vie:vi"""
_CODES = dict(pair.split(":") for pair in _PAIRS.split())
_LOCALES = {*_CODES.values(), "nb", "az", "hy", "ka", "kk", "ms", "sq", "uz"}
_OPTIONS = LanguageDetection(allowed=frozenset(_CODES))
_ENGLISH = frozenset(["the", "and", "that", "with", "this", "are", "which", "from", "you", "can"])
_TAG = re.compile(r"([a-z]{2,3})(-[a-z0-9]{2,8})*")
_CODE = re.compile(r"(?s)```.*?```|`[^`\n]*`")


def normal_tag(declared: str) -> str:
    tag = declared.strip().lower().replace("_", "-")
    return tag if _TAG.fullmatch(tag) and len(tag) < 36 else ""


def locale_of(segment: str) -> str:
    """The language tag that a piece of a URL could stand for."""
    tag = normal_tag(segment)
    return tag if re.fullmatch(r"..(-(..|han[st]|419))?", tag) and tag[:2] in _LOCALES else ""


def covers(wanted: str, tag: str) -> bool:
    """`pt` and `pt-br` cover each other; `pt-br` and `pt-pt` do not."""
    return wanted in ("*", tag) or tag.startswith(f"{wanted}-") or wanted.startswith(f"{tag}-")


def detect(markdown: str, words: list[str]) -> str:
    # The detector is slow, and most docs are plainly English.
    opening = words[:250]
    if sum(map(_ENGLISH.__contains__, opening)) >= max(len(opening) // 12, 3):
        return "en"
    match = detect_language(plain_text(_CODE.sub(" ", markdown[:8000]))[:1500], _OPTIONS)
    # Names from code make short English pages look like anything, so doubt means English.
    if match.script in ("Latin", None) and match.confidence < 0.9:
        return "en"
    return _CODES.get(match.language or "", "und")
