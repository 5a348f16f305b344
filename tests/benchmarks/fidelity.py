"""How much of a built site's main content reaches the markdown.

python -m tests.benchmarks.fidelity FOLDER MAIN_SELECTOR [FURNITURE_SELECTOR] [--fallback]

The reference is the text under MAIN_SELECTOR less that under FURNITURE_SELECTOR, taken from the
page without any of kbsync's rules. At most 600 pages are read, evenly chosen. With
--fallback the generator's own rules are off, as for one that kbsync has never seen.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import pyromark
import turbohtml

from kbsync.content.html import generators, read_html
from tests.benchmarks.common import table


def words(node):
    return Counter(re.findall(r"[^\W_]+", " ".join(node.strings)))


def code(block):
    for line_break in block.select("br"):
        line_break.replace_with(turbohtml.Text("\n"))
    return block.text.strip("\n").rstrip()


def main(folder, selector, furniture="x-none"):
    files = sorted(Path(folder).rglob("*.html"))
    totals, lost, extra = Counter(), Counter(), Counter()
    for file in files[:: len(files) // 600 + 1]:
        page = read_html("http://site/a", file.read_bytes())
        reference = turbohtml.parse(file.read_bytes()).select_one(selector)
        if not reference or page.refresh:
            continue
        reference.remove(f"script, style, svg, noscript, button, {furniture}")
        made = turbohtml.parse(
            pyromark.html(page.body.markdown, options=pyromark.Options.ENABLE_TABLES)
        )
        # Markup may split a word, so letters are compared, and words only show what differs.
        wanted, got = (Counter(re.sub(r"[\W_]", "", node.text)) for node in (reference, made))
        lost += words(reference) - words(made)
        extra += words(made) - words(reference)
        blocks = [text for block in reference.select("pre:not(pre pre)") if (text := code(block))]
        kept = {each.text.strip("\n").rstrip() for each in made.select("pre")}
        in_cells = {" ".join(each.text.split()) for each in made.select("td code, th code")}
        tables = reference.select("table:not(:has(pre, table, h1, h2, h3, h4)), .summary-table")
        totals.update(
            pages=1,
            letters=wanted.total(),
            kept=(wanted & got).total(),
            added=(got - wanted).total(),
            blocks=len(blocks),
            verbatim=sum(text in kept or " ".join(text.split()) in in_cells for text in blocks),
            tables=len(tables),
            as_tables=min(len(tables), len(made.select("table"))),
            marks=len(re.findall(r"(?m)^#+ .*(¶|\u200b| #)$", page.body.markdown)),
        )
    table(
        ("pages", "text kept", "text added", "code verbatim", "tables", "permalink marks"),
        (
            totals["pages"],
            f"{totals['kept'] / totals['letters']:.2%}",
            f"{totals['added'] / totals['letters']:.2%}",
            f"{totals['verbatim']} of {totals['blocks']}",
            f"{totals['as_tables']} of {totals['tables']}",
            totals["marks"],
        ),
    )
    print("Most lost:", lost.most_common(6), "\nMost added:", extra.most_common(6))


if __name__ == "__main__":
    if "--fallback" in sys.argv:
        sys.argv.remove("--fallback")
        generators.GENERATORS = ()
    main(*sys.argv[1:])
