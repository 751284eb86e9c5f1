"""From a name to the record, however long ago it ended."""

from playwright.sync_api import expect

from sandbox_exporter.model.identity import Origin
from tests.page.records import ended, killed, stored
from tests.support.troubles import LIMITED

FOUND = "#ends a"


def test_the_filter_searches_the_records_and_says_so(page, tree, serve, tmp_path):
    names = {"owner": "ml", "workload": "swe", "task": "django 11099", "labels": {"commit": "abc"}}
    lost = killed("needle-1", ago=7200, source=Origin(pod="pod-7f"), **names)
    later = [ended(f"later-{number:03}", ago=500 - number) for number in range(500)]
    tree.add("jobs/needle-2")
    page.goto(serve(state_dir=stored(tmp_path, [lost, *later])).url)
    expect(page.locator(FOUND).first).to_have_text("later-499")

    searches = {
        "needle-1": "an id, pod or task that starts with “needle-1”",
        "pod-7": "starts with “pod-7”",
        "swe": "for the workload “swe”",
        "ml": "for the owner “ml”",
        'task:"django 11099"': "task “django 11099”",
        "MEMORY_LIMIT": "cause “memory_limit”",
        "oomkilled owner:ml": "reason “OOMKilled”; owner “ml”",
        "label:commit=abc": "label “commit=abc”",
        "since:3h until:1h": "since “3h”; until “1h”",
    }
    for words, said in searches.items():
        page.locator("#filter").fill(words)
        expect(page.locator("#searched")).to_contain_text(said)
        expect(page.locator(FOUND)).to_have_text(["needle-1"])
        expect(page.locator("#running")).to_be_hidden()

    page.locator("#filter").fill("needle")
    expect(page.locator("tbody a:visible")).to_have_text(["needle-2"])
    expect(page.locator(FOUND)).to_have_text(["needle-1"])
    for words, said in {"needle-1 since:1h": "since “1h”", "since:soon": "were not searched: since"}.items():
        page.locator("#filter").fill(words)
        expect(page.locator("#searched")).to_contain_text(said)
        expect(page.get_by_text("No ended sandbox matches")).to_be_visible()
    expect(page.locator("#connection")).to_have_text("Live")

    page.locator("#filter").fill("later-1")
    expect(page.locator(FOUND)).to_have_text([f"later-{number}" for number in range(199, 149, -1)])
    page.get_by_role("link", name="Older").click()
    expect(page.locator(FOUND).first).to_have_text("later-149")
    page.reload()
    expect(page.locator(FOUND)).to_have_text([f"later-{number}" for number in range(149, 99, -1)])
    expect(page.get_by_role("link", name="Older")).to_be_hidden()
    page.get_by_role("link", name="Newest").click()
    expect(page.locator(FOUND).first).to_have_text("later-199")


def test_a_run_stays_when_its_id_is_used_again_and_links_to_the_others(page, tree, serve, tmp_path):
    records = [ended("job", ago=900, exit_code=3), killed("job", ago=60), ended("job-2")]
    exporter = serve(state_dir=stored(tmp_path, records))
    page.goto(f"{exporter.url}/#sandbox=job")
    expect(page.locator("#others li")).to_contain_text(["Exited 3"])
    tree.add("jobs/job", LIMITED)
    expect(page.locator("#others li")).to_contain_text(["running", "Exited 3"])
    expect(page.locator("#state")).to_have_text("OOMKilled")
    page.locator("#others a").last.click()
    expect(page.locator("#state")).to_have_text("Exited 3")

    page.goto(f"{exporter.url}/#sandbox=job-")
    expect(page).to_have_title("No such sandbox · sandbox-exporter")
    page.get_by_role("link", name="Search for similar names").click()
    expect(page.locator(FOUND)).to_have_text(["job-2"])


def test_the_other_oom_kills_are_shown_with_no_empty_table_before_them(page, tree, serve, tmp_path):
    tree.add("jobs/calm")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(serve(state_dir=stored(tmp_path, [*map(killed, "abc"), ended("d")])).url)
    page.get_by_role("link", name="and 2 more").click()
    expect(page.locator(FOUND)).to_have_count(3)
    expect(page.locator(FOUND).last).to_be_in_viewport()
    expect(page.locator("#running")).to_be_hidden()
