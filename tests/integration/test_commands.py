import signal
import tomllib

import pytest

from tests.standins.site import Reply, Site, article, html, redirect
from tests.world import wait_for


@pytest.fixture
def world(world):
    world.site.publish("abcdef")
    return world


def write_config(world, *tables):
    text = "".join(f'[[source]]\nname = "{name}"\nurl = "{url}"\n' for name, url in tables)
    (world.home / "kbsync.toml").write_text(text or "[aws]\nstack = 'x'")


def sources(world, status=0):
    return {each["name"]: each for each in world.cli("status", "--json", status=status)["sources"]}


def test_every_way_to_type_a_url_is_one_source(world):
    url = world.site.url()
    world.site.pages["/old"] = redirect("/docs/")
    output = world.cli("sync", url.removeprefix("http://")[:-1], "--exclude", "f")
    assert output.splitlines()[-2] == "6 pages read, 6 re-embedded, 0 removed"
    for typed in (url, f"{url}#top", f"{url}index.html", world.site.url("/old")):
        assert world.cli("sync", typed, "--json")["runs"][0]["read"] == 6
    assert "answers 404" in world.cli("sync", world.site.url("/dosc/"), status=1)
    assert len(sources(world)) == 1
    assert "1 added" in world.cli("sync", "--exclude", "")


def test_the_config_takes_over_a_source_and_dropping_it_deletes_nothing(world):
    world.cli("sync", world.site.url())
    write_config(world, ("guide", world.site.url()))
    assert "0 re-embedded" in world.cli("sync")
    assert {row[3] for row in world.chunks()} == {"guide"} == set(sources(world))
    write_config(world)
    assert "no sources" in world.cli("sync", status=2)
    assert sources(world)["guide"]["pages"] == 7
    world.cli("forget", "guide", typed="n\n", status=1)
    world.cli("forget", "guide", typed="y\n")
    assert (world.chunks(), sources(world)) == ([], {})
    assert world.sql("select term from kb_term_counts where term > -3") == []


def test_one_unreachable_source_does_not_stop_another(world):
    with Site() as closed:
        pass
    write_config(world, ("closed", closed.url()), ("guide", world.site.url()))
    assert f"cannot crawl {closed.origin}" in world.cli("sync", status=1)
    status = sources(world, status=3)
    assert (status["closed"]["overdue"], status["guide"]["overdue"], status["guide"]["pages"]) == (
        True,
        False,
        7,
    )


def test_a_dry_run_changes_and_spends_nothing(paid):
    paid.site.publish("abcdef")
    paid.sync()
    before = paid.sql("select * from kb_pages, kb_sources, kb_runs order by 1")
    paid.site.pages["/docs/a"] = html(article("a") + "\n\nNew.")
    del paid.site.pages["/docs/b"]
    paid.openai.requests.clear()
    paid.outcrawl.bought.clear()
    (plan,) = paid.cli("sync", "--dry-run", "--json")["runs"]
    assert (paid.openai.requests, paid.outcrawl.bought) == ([], [])
    assert paid.sql("select * from kb_pages, kb_sources, kb_runs order by 1") == before
    assert (plan["planned"]["edited"], plan["planned"]["removed"]) == (
        [paid.site.url("/docs/a")],
        [paid.site.url("/docs/b")],
    )
    real = paid.sync()
    assert (plan["credits"], plan["tokens"]) == (real.credits, real.tokens)


def test_map_is_free_and_prints_a_source(paid):
    paid.site.publish(["a", "b"], "/docs/0.9/")
    paid.site.publish(["a", "b", "0.9/", "blog/one", "blog/two"])
    found = paid.cli("map", paid.site.url(), "--json")
    folders = {each["path"]: (each["pages"], each["flags"]) for each in found["folders"]}
    assert folders == {
        "/docs/": (5, []),
        "/docs/0.9/": (0, ["version archive"]),
        "/docs/blog/": (2, ["blog"]),
    }
    assert tomllib.loads(found["config"])["source"][0]["exclude"] == ["/docs/blog/**"]
    assert (paid.openai.requests, paid.outcrawl.bought) == ([], [])
    assert "version archive" in paid.cli("map", paid.site.url())
    real = paid.sync()
    assert (found["first_sync"]["credits"], found["first_sync"]["tokens"]) == (
        real.credits,
        real.tokens,
    )


def test_holds_from_status_to_prune_to_restore(world):
    world.sync()
    world.site.pages = {
        "/docs/": world.site.pages["/docs/"],
        "/docs/a": Reply(status=503),
        "/docs/b": world.site.pages["/docs/b"],
    }
    world.cli("sync", status=3)
    status = world.cli("status", status=3)
    assert all(
        text in status for text in ("answers 503", "4 of 7 pages", "kbsync prune --confirm docs")
    )
    assert world.site.url("/docs/f") in world.cli("prune", status=3)
    run = world.cli("prune", "--confirm", "--json", status=3)["runs"][0]
    assert (run["removed"], len(world.paths())) == (4, 3)
    assert "1 page restored" in world.cli("restore", world.site.url("/docs/f"))
    assert "4 pages restored" in world.cli("restore", "--run", run["run"])
    assert "was not removed" in world.cli("restore", world.site.url("/docs/b"), status=2)


def test_changes_shows_diffs_as_plain_text_and_history_expires(world):
    world.sync()
    hostile = "Keys expire after 90 days.\x1b]0;title\x07\x9b2J"
    world.site.pages["/docs/a"] = Reply(f"{article('a')}\n\n{hostile}", type="text/markdown")
    world.site.pages |= {"/docs/b": redirect("new"), "/docs/new": world.site.pages["/docs/b"]}
    del world.site.pages["/docs/c"]
    run = world.sync().run
    world.sync()
    changes = world.cli("changes", "--json")["changes"]
    assert [(c["run"], c["kind"], c["sections"]) for c in changes] == [
        (run, "edited", ["Guide a > Part 2"]),
        (run, "removed", []),
        (run, "moved", []),
    ]
    for output in (world.cli("changes", "--since", "2d"), world.cli("search", "keys expire after")):
        assert "Guide a" in output
        assert not set(output) & set("\x1b\x07\x9b")
    assert "+Keys expire after 90 days." in world.cli("changes", "docs", "--run", run)
    world.sync(days=31)
    assert world.cli("changes", "--since", "2000-01-01", "--json")["total"] == 0


def test_trace_says_what_led_to_a_url_and_why_it_was_skipped(world):
    world.site.pages["/docs/a"] = html(article("a"), ["drafts/x"])
    world.sync(exclude=["drafts/**"])
    steps = world.cli("trace", world.site.url("/docs/drafts/x"), "--json")["steps"]
    assert [step["url"] for step in steps] == [
        world.site.url(f"/docs/{p}") for p in ("", "a", "drafts/x")
    ]
    assert steps[-1]["detail"] == "excluded by the config"
    assert world.cli("trace", "docs").count("read ") == 7


def test_ctrl_c_keeps_what_was_committed(world):
    world.sync()
    before = world.chunks()
    world.site.pages["/docs/a"] = html(article("new"))
    world.openai.paused = True
    # Tests that run as a background job would pass on an ignored SIGINT.
    process = world.start("sync", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: world.openai.waiting)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=30)
    assert (process.returncode, errors.strip()) == (
        130,
        "Stopped. What was already stored is kept.",
    )
    assert world.chunks() == before
    world.openai.paused = False
    assert world.sync().edited == 1


def test_the_demo_needs_no_key_and_leaves_the_users_database_alone(world):
    result = world.cli("demo", "--json")
    assert [result["runs"][1][name] for name in ("edited", "embedded", "removed")] == [2, 2, 1]
    assert "90 days" in result["results"][0]["content"]
    assert (world.sql("select to_regclass('kb_pages')"), world.openai.requests) == ([(None,)], [])


def test_a_new_source_whose_first_run_fails_loses_no_page_that_it_took_over(paid):
    paid.site.publish(["a", "api/"])
    paid.site.publish(["x"], "/docs/api/")
    paid.sync()
    before = paid.paths()
    paid.site.pages["/docs/api/x"] = html(article("edited"))
    paid.environment["OUTCRAWL_API_KEY"] = "wrong"
    assert "refused OUTCRAWL_API_KEY" in paid.cli("sync", paid.site.url("/docs/api/"), status=1)
    assert paid.paths() == before
