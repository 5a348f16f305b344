"""The terms that BM25 counts: stemmed words, whole identifiers, and pairs of CJK characters."""

import re
import threading
import unicodedata
import zlib
from collections import Counter
from functools import lru_cache
from itertools import chain, pairwise

import Stemmer

from kbsync.content.text import gaps, spaced
from kbsync.records import Terms

# Terms are numbered by hash, within the dimensions that a pgvector sparsevec can have.
TERM_SPACE = 1_000_000_000
MAX_TERM = 100
# A sparsevec holds no more.
MAX_TERMS = 16_000
CACHED = 50_000

_STEMMER = Stemmer.Stemmer("english", 0)
# A stemmer has state.
_STEMMING = threading.Lock()
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Indic vowel signs are part of a word, though not of \w.
_LETTER = rf"(?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"
_TOKEN = re.compile(rf"[{_UNSPACED}]++|(?:--)?{_LETTER}++(?:(?:[.-]|::){_LETTER}++)*+")
_TOKEN_GAPS = gaps(kept="_.:-")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_PART_BREAK = re.compile(r"[._:-]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_IDENTIFIER = re.compile(r"--\w|\w_|_\w|\w\w\.[A-Za-z]\w|::|[a-z][A-Z]|[A-Za-z]-?\d\d|\d{4}[A-Z]")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about am an and any are as at be been being but by can could did do does doing for
        from had has have how i if in into is it its me my of on or our s should so t than that
        the their them then there these they this those to us was we were what when where which
        who why will with would you your""",
    )
)


def term_counts(text: str) -> Counter[int]:
    runs = spaced(unicodedata.normalize("NFKC", text), _TOKEN_GAPS).split()
    return Counter(chain.from_iterable(map(_terms_between_gaps, runs)))


def terms_of(text: str) -> Terms:
    counts = term_counts(text)
    ids = sorted(dict(counts.most_common(MAX_TERMS)) if len(counts) > MAX_TERMS else counts)
    return Terms(ids, list(map(counts.__getitem__, ids)))


def identifiers(text: str) -> list[str]:
    """The words that are code, such as `max_retries`, `--no-cache`, `ray.init` or `E0382`."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text))
    return [token for token in tokens if _IDENTIFIER.search(token)]


def is_unspaced(text: str) -> bool:
    """Whether it is mostly in a script whose words are found as pairs of characters."""
    return len(_IS_UNSPACED.findall(text)) * 3 > len(text)


def term_id(term: str) -> int:
    return zlib.crc32(term.lower().encode()) % TERM_SPACE


@lru_cache(maxsize=CACHED)
def _terms_between_gaps(text: str) -> tuple[int, ...]:
    bare = text.strip(".:")
    if bare.isascii() and bare.isalnum():
        return _terms(bare)
    return tuple(chain.from_iterable(map(_terms, _TOKEN.findall(text))))


@lru_cache(maxsize=CACHED)
def _terms(token: str) -> tuple[int, ...]:
    if _IS_UNSPACED.match(token):
        return tuple(term_id(token[index : index + 2]) for index in range(max(len(token) - 1, 1)))
    if len(token) > MAX_TERM:
        return ()
    parts = [part for part in _PART_BREAK.split(token) if part]
    whole = [token] if parts != [token] or _IDENTIFIER.search(token) else []
    if "." in token:
        # So that `ray.init` is found in `my.ray.init`, and `max_age` in `job.max_age`.
        names = token.split(".")
        whole += [*filter(_PART_BREAK.search, names), *map(".".join, pairwise(names))]
    stems = (_stem(word) for word in map(str.lower, parts) if word not in _STOP_WORDS)
    return tuple({*map(term_id, whole), *stems})


@lru_cache(maxsize=CACHED)
def _stem(word: str) -> int:
    if not word.isascii():
        letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))
        word = unicodedata.normalize("NFC", letters)
    with _STEMMING:
        return term_id(_STEMMER.stemWord(word))
