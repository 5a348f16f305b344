"""Search quality, through `kbsync eval` with the local model.

python -m tests.benchmarks.retrieval PAGES.jsonl.gz QUESTIONS.jsonl OFF_TOPIC.jsonl HOME [SETTING ...]

PAGES has a `path` and `markdown` on each line. HOME keeps the knowledge base between runs. A new
one is made with these settings of `[embedding]`, such as chunk_tokens=192.
"""

import json
import sys
from pathlib import Path

from tests.benchmarks.common import KBSYNC, read_records, sitemap, table, timed
from tests.standins.site import Reply, Site


def main(pages, questions, off_topic, home, *settings):
    environment = {"KBSYNC_HOME": home}
    if not Path(home).exists():
        Path(home).mkdir()
        (config := Path(home, "kbsync.toml")).write_text("\n".join(["[embedding]", *settings]))
        with Site() as site:
            for page in read_records(pages):
                site.pages[f"/{page['path']}"] = Reply(page["markdown"], type="text/markdown")
            site.pages["/sitemap.xml"] = sitemap(site, site.pages)
            print(
                timed([*KBSYNC, "sync", site.url("/"), "--config", config], environment).output[
                    -600:
                ]
            )

    def score(records, *options):
        file = Path(home, "questions.jsonl")
        file.write_text("\n".join(map(json.dumps, records)))
        return json.loads(timed([*KBSYNC, "eval", file, "--json", *options], environment).output)

    real = read_records(questions)
    parts = {
        "all": real + read_records(off_topic),
        "used for tuning": [each for n, each in enumerate(real) if n % 3 != 2],
        "kept aside": real[2::3],
    }
    columns = ("answerable", "hit_rate", "mrr", "answered", "declined")
    rows = [
        (ranking, part, *map(score(records, *options).get, columns))
        for ranking, options in (("hybrid", []), ("vectors only", ["--vectors-only"]))
        for part, records in parts.items()
    ]
    table(("ranking", "questions", *columns), *rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
