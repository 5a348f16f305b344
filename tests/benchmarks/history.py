"""Tokens and credits over a replay of real edits, each night a full redeploy.

python -m tests.benchmarks.history PEERS_PYTHON HISTORY.jsonl.gz converted|source [TOOL ...]

Each line of HISTORY has `night`, `path` and `markdown`, which is null for a deletion. Night 0,
the first sync, is not counted. Outcrawl returns either its conversion of the rendered page, or the
source itself, with whatever HTML and extensions that holds. A tool such as kbsync:192 has that
chunk budget.
"""

import re
import sys
from functools import partial
from itertools import groupby

from kbsync.config import Config, Embedding
from tests.benchmarks.common import PEERS, postgres, read_records, table, timed
from tests.standins.site import Reply, article, html
from tests.world import World


def replay(world, records, form, run):
    texts, tokens, credits = {}, [], []
    for _, edits in groupby(records, key=lambda record: record["night"]):
        for edit in edits:
            texts["/docs/" + re.sub(r"(index)?\.md$", "", edit["path"])] = edit["markdown"]
        texts = {path: text for path, text in texts.items() if text is not None}
        texts.setdefault("/docs/", article("home"))
        world.site.pages = {
            path: Reply(
                html(text, sorted(texts), title=_title(text)),
                markdown=text if form == "source" else None,
            )
            for path, text in texts.items()
        }
        world.site.deploy += 1
        world.openai.tokens = 0
        world.outcrawl.bought.clear()
        run()
        tokens.append(world.openai.tokens)
        credits.append(len(world.outcrawl.bought))
    return f"{sum(tokens[1:]):,}", f"{sum(credits[1:]):,}"


def _title(markdown):
    heading = re.search(r"(?m)^# (.*)", markdown)
    return heading[1] if heading else "Docs"


def main(peers_python, history, form, *only):
    records = sorted(read_records(history), key=lambda record: record["night"])
    table(("tool", "tokens", "credits", "equal to a sync from scratch"))
    with postgres() as (server, home):
        for tool in only or ("kbsync", "langchain", "loop"):
            with World(server, home, "outcrawl") as world:
                world.openai.shuffled = False
                if tool.startswith("kbsync"):
                    budget = int(tool.partition(":")[2] or 0) or None
                    world.config = Config(embedding=Embedding(chunk_tokens=budget))
                    spent = replay(world, records, form, partial(_sync, world))
                    table((tool, *spent, world.chunks() == world.from_scratch()))
                else:
                    command = [peers_python, PEERS, tool, "outcrawl", world.site.url()]
                    run = partial(timed, command, world.environment)
                    table((tool, *replay(world, records, form, run), ""))


def _sync(world):
    report = world.sync(days=1)
    if report.outcome != "done":
        print(report.run, report.error, report.holds, report.failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
