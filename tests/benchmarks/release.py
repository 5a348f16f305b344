"""What the night after a real release costs: one build of a site is replaced by the next.

python -m tests.benchmarks.release PEERS_PYTHON OLD_HTML_FOLDER NEW_HTML_FOLDER
"""

import sys
from pathlib import Path

from tests.benchmarks.common import KBSYNC, PEERS, postgres, table, timed
from tests.benchmarks.peers import LIMIT
from tests.standins.site import Site
from tests.world import World


def main(peers_python, old, new):
    table(("fetcher", "tool", "seconds", "tokens", "credits"))
    with postgres() as (server, home):
        for fetcher in ("http", "outcrawl"):
            for tool in ("kbsync", "langchain"):
                with Site(old, latency=0.03) as site, World(server, home, fetcher, site) as world:
                    world.openai.shuffled = False
                    command = [peers_python, PEERS, tool, fetcher, site.url("/")]
                    if tool == "kbsync":
                        command = [*KBSYNC, "sync", site.url("/"), "--limit", LIMIT]
                    timed(command, world.environment)
                    site.folder = Path(new)
                    site.deploy += 1
                    world.outcrawl.stream_latency, world.outcrawl.scrape_latency = 0.01, 0.3
                    world.openai.latency, world.openai.per_token = 0.2, 5e-6
                    world.openai.tokens = 0
                    world.outcrawl.bought.clear()
                    seconds = timed(command, world.environment).seconds
                    spent = f"{world.openai.tokens:,}", len(world.outcrawl.bought)
                    table((fetcher, tool, f"{seconds:.1f}", *spent))


if __name__ == "__main__":
    main(*sys.argv[1:])
