"""Whole processes, side by side with the peers, against stand-ins with realistic latencies.

python -m tests.benchmarks.speed PEERS_PYTHON HTML_FOLDER [TOOL ...]

The Outcrawl site is 400 pages of the folder, evenly chosen.
"""

import re
import sys
from pathlib import Path
from statistics import median

from kbsync.content.html import read_html
from tests.benchmarks.common import KBSYNC, PEERS, postgres, table, timed
from tests.standins.openai import OpenAI
from tests.standins.outcrawl import Outcrawl
from tests.standins.site import Site, article, html
from tests.world import new_database

REPEATS = 3


def sample_site(site, folder):
    files = sorted(Path(folder).rglob("*.html"))
    for number in range(399):
        data = files[number * len(files) // 399].read_bytes()
        # The links would lead out of the sample.
        text = re.sub(
            r"!?\[((?:\\.|[^\]])*)\]\(\S*?\)", r"\1", read_html("http://site/", data).body.markdown
        )
        site.pages[f"/docs/{number}"] = html(text, ["/docs/"])
    site.pages["/docs/"] = html(article("home"), list(site.pages))


def measure(server, home, command, environment, outcrawl, repeats):
    firsts, quiets = [], []
    for _ in range(repeats):
        with new_database(server) as url:
            variables = environment | {"DATABASE_URL": url, "KBSYNC_HOME": str(home)}
            firsts.append(timed(command, variables).seconds)
            outcrawl.bought.clear()
            quiets.append(timed(command, variables).seconds)
    return f"{median(firsts):.1f}", f"{median(quiets):.2f}", len(outcrawl.bought)


def main(peers_python, folder, *only):
    with (
        postgres() as (server, home),
        Site(latency=0.03) as sample,
        Site(folder, latency=0.03) as whole,
        Outcrawl(sample, stream_latency=0.01, scrape_latency=0.3) as outcrawl,
        OpenAI(latency=0.2, per_token=5e-6, shuffled=False) as openai,
    ):
        sample_site(sample, folder)
        paid, free = openai.environment | outcrawl.environment, openai.environment
        peer = [peers_python, PEERS]
        # As near as a source may be set to the 100 requests that LangChain keeps in flight.
        (bold := home / "bold.toml").write_text(
            f'[[source]]\nurl = "{whole.url("/")}"\nconcurrency = 64'
        )
        cases = [
            ("Outcrawl", "kbsync", [*KBSYNC, "sync", sample.url()]),
            ("Outcrawl", "LangChain", [*peer, "langchain", "outcrawl", sample.url()]),
            ("Outcrawl", "loop", [*peer, "loop", "outcrawl", sample.url()]),
            ("HTTP", "kbsync", [*KBSYNC, "sync", whole.url("/")]),
            ("HTTP", "kbsync-64", [*KBSYNC, "sync", "--config", bold]),
            ("HTTP", "LangChain", [*peer, "langchain", "http", whole.url("/")]),
            ("HTTP", "markdownify", [*peer, "langchain", "http-markdownify", whole.url("/")]),
        ]
        table(("fetcher", "tool", "first sync, s", "quiet night, s", "quiet night's credits"))
        for fetcher, tool, command in cases:
            if tool in only or not only:
                environment = paid if fetcher == "Outcrawl" else free
                repeats = 1 if tool in ("loop", "markdownify") else REPEATS
                table(
                    (fetcher, tool, *measure(server, home, command, environment, outcrawl, repeats))
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
