"""What differs between two copies of a page."""

import difflib
from collections import Counter

from kbsync.content.sections import sections_of
from kbsync.records import Body

# Comparing takes quadratic time at worst, so past this many differing lines the whole stretch
# is shown as replaced.
MAX_COMPARED_LINES = 5_000
CONTEXT = 2


def changed_sections(before: str, after: str) -> list[str]:
    old, new = (
        Counter((" > ".join(each.path), *each.blocks) for each in sections_of(Body(markdown)))
        for markdown in (before, after)
    )
    return list(
        dict.fromkeys(str(section[0]) for section in [*(new - old), *(old - new)] if section[0])
    )


def unified_diff(before: str, after: str) -> str:
    old, new = before.splitlines(), after.splitlines()
    head = max(_shared(old, new) - CONTEXT, 0)
    tail = max(_shared(old[head:][::-1], new[head:][::-1]) - 2 * CONTEXT, 0)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(old), len(new)) > MAX_COMPARED_LINES:
        hunks = [[("replace", 0, len(old), 0, len(new))]]
    else:
        hunks = [
            [*hunk] for hunk in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT)
        ]
    lines = []
    for hunk in hunks:
        first, last = hunk[0], hunk[-1]
        lines.append(f"@@ -{_range(head, first[1], last[2])} +{_range(head, first[3], last[4])} @@")
        for kind, old_start, old_stop, new_start, new_stop in hunk:
            lines += [(" " if kind == "equal" else "-") + line for line in old[old_start:old_stop]]
            if kind != "equal":
                lines += ["+" + line for line in new[new_start:new_stop]]
    return "\n".join(lines)


def _shared(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _range(offset: int, start: int, stop: int) -> str:
    return f"{offset + start + (stop > start)},{stop - start}"
