from datetime import timedelta

import pytest

from kbsync.config import Source, load_config
from kbsync.errors import UsageError
from kbsync.schedule import expression, longest_gap

SOURCE = '[[source]]\nurl = "https://example.com/docs/"\n'


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "kbsync.toml").write_bytes(text.encode(encoding))
    return load_config(tmp_path / "kbsync.toml")


def test_a_config_as_people_type_it(tmp_path):
    clean = load(
        tmp_path,
        f'{SOURCE}crawler = "http"\nlimit = 50\nexclude = ["blog/**"]\nmonthly_credits = 9',
    )
    typed = (
        '\ufeff\r\n[Source]\r\n\r\nURL = " Example.com/docs/index.html#top"\r\nCrawler = "HTTP"\r\n'
    )
    assert (
        load(tmp_path, typed + 'limit = "50"\r\nexclude = "blog/**"\r\nmonthly-credits = 9')
        == clean
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SOURCE + "limt = 5", r"source\[1\].limt: unknown key, expected limit"),
        (SOURCE + 'limit = "many"', r"source\[1\].limit: Expected `int"),
        (SOURCE + "limit = 0", r"source\[1\].limit: Expected `int` >= 1"),
        (SOURCE + 'crawler = "curl"', 'crawler: expected "http" or "outcrawl"'),
        (SOURCE + 'schedule = "often"', '`schedule`: expected "nightly"'),
        (SOURCE + 'timezone = "Mars"', "`timezone`: expected"),
        (SOURCE + 'headers = { A = "s3cret" }', "`headers`: expected each to name a secret"),
        (SOURCE * 2, "expected each source's `name` to differ"),
        ('[[source]]\nurl = "ftp://example.com"', "`url`: expected an http or https address"),
        ('[[source]]\nname = "a"', "missing required field `url`"),
        ("[embedding]\nchunk_tokens = 9000", "embedding.chunk_tokens: Expected `int` <= 8000"),
        ("url = ", "not valid TOML"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_what_was_expected(tmp_path, text, message):
    with pytest.raises(UsageError, match=f"kbsync.toml: .*{message}"):
        load(tmp_path, text)


def test_utf_16_is_named(tmp_path):
    with pytest.raises(UsageError, match="Save it again as UTF-8"):
        load(tmp_path, SOURCE, "utf-16")


def test_a_hash_route_is_refused():
    with pytest.raises(UsageError, match="route after `#`"):
        Source("https://example.com/#/install")


@pytest.mark.parametrize(
    ("schedule", "ending", "hours"),
    [
        ("Hourly", " * * * ? *)", 1),
        ("nightly", " * * ? *)", 24),
        ("weekly", " ? * SUN *)", 7 * 24),
        ("every 6 hours", " 0,6,12,18 * * ? *)", 6),
        ("15 3 * * 5-7", "cron(15 3 ? * SUN,FRI,SAT *)", 5 * 24),
        ("0 0 1 * *", "cron(0 0 1 * ? *)", 31 * 24),
    ],
)
def test_schedules(schedule, ending, hours):
    assert expression(schedule, "docs").endswith(ending)
    assert longest_gap(schedule) == timedelta(hours=hours)


def test_nightly_sources_are_staggered():
    assert len({expression("nightly", f"source-{n}") for n in range(10)}) >= 9
