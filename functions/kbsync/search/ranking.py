"""Fuses the two scores of each candidate, and decides whether any is relevant at all."""

from collections import defaultdict

from kbsync.records import Calibration
from kbsync.search.query import Weighed
from kbsync.store.retrieval import Candidate

# Each score is scaled so that its best candidate has 1. This is the weight of BM25 beside that.
WORDS_WEIGHT = 0.65
# When no vector is nearer than chance would bring it, the words lead.
WORDS_WEIGHT_ALONE = 4.0
# A page's other good chunks add to its best one, each by this much less than the one before.
SUPPORT = 0.85
SUPPORTING_CHUNKS = 50
# A page's second result has to beat another page's first by this much.
REPEAT_PENALTY = 0.6


def is_relevant(found: list[Candidate], query: Weighed, calibration: Calibration | None) -> bool:
    return _is_near(found, calibration) or any(
        each.has_identifier or each.has_every_term or each.bm25 >= query.convincing
        for each in found
    )


def rank(
    found: list[Candidate], query: Weighed, calibration: Calibration | None
) -> list[tuple[float, Candidate]]:
    """Best first, with scores from 0 to 1."""
    nearest = max(each.cosine for each in found)
    # Models differ in how near they put unrelated texts, so nearness counts from there.
    baseline = calibration.baseline if calibration else 0
    span = max(nearest - baseline, calibration.threshold - baseline if calibration else 0, 1e-6)
    weight = WORDS_WEIGHT if _is_near(found, calibration) else WORDS_WEIGHT_ALONE
    weight /= max(each.bm25 for each in found) or 1

    def fuse(each: Candidate) -> float:
        exact = 2 * query.identifier_share**2 * each.has_identifier
        return 1 + (each.cosine - nearest) / span + weight * each.bm25 + exact

    fused = sorted(((fuse(each), each) for each in found), reverse=True)
    floor = max(fused[:SUPPORTING_CHUNKS][-1][0], 0)
    pages = defaultdict(list)
    for score, each in fused:
        pages[each.url].append((max(score, 0), each))
    ranked = []
    for (best, first), *others in pages.values():
        extra = sum(max(s - floor, 0) * SUPPORT**n for n, (s, _) in enumerate(others[:5], 1))
        ranked += [(best + extra, first), *((s * REPEAT_PENALTY, each) for s, each in others)]
    ranked.sort(key=lambda pair: (-pair[0], -pair[1].cosine, pair[1].url))
    return [(score / (ranked[0][0] or 1), each) for score, each in ranked]


def _is_near(found: list[Candidate], calibration: Calibration | None) -> bool:
    return any(not calibration or each.cosine >= calibration.threshold for each in found)
