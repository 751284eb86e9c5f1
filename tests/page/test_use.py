"""The page in a reader's hands: small screens, long names, the keyboard, and the way back."""

from playwright.sync_api import expect

from tests.page.records import ended, stored
from tests.support.tree import MIB, cpu_stat, memory, memory_events
from tests.support.troubles import LIMITED, mixed_fleet
from tools.waiting import eventually

NAMES = "tbody a"
# The characters of each link that are inside its boxes, clear of any ellipsis.
LEGIBLE = """links => links.map(link => [...link.children].map(part => {
  const [text, range] = [part.firstChild, new Range()];
  const right = Math.min(...[part, link, link.parentElement].map(each => each.getBoundingClientRect().right));
  const edge = right + (part.scrollWidth > part.clientWidth ? -12 : 1);
  return [...text.data].filter((_, at) => {
    range.setStart(text, at);
    range.setEnd(text, at + 1);
    return range.getBoundingClientRect().right <= edge;
  }).join("");
}).join(""))"""


def test_long_names_can_be_told_apart_at_any_width(page, tree, serve, tmp_path):
    names = [f"swe-bench-verified-django__django-110{number:02}.sandbox" for number in range(30)]
    for name in names:
        tree.add(f"jobs/{name}", LIMITED)
    page.goto(serve(state_dir=stored(tmp_path, map(ended, names))).url)
    for width in (320, 390, 800, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        for links in (page.locator(NAMES), page.locator("#ends a")):
            expect(links).to_have_count(30)
            assert len(set(links.evaluate_all(LEGIBLE))) == 30, width
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_worst_of_each_kind_comes_first(page, tree, serve):
    exporter = serve()
    for share in (32, 60, 95):
        stat = cpu_stat(100 - share, throttled=share, periods=100, throttled_periods=90)
        tree.add(f"jobs/slow-{share}", LIMITED | {"cpu.stat": stat})
    for share in (91, 94, 99):
        tree.add(f"jobs/full-{share}", LIMITED | memory(512 * MIB * share // 100))
    page.goto(exporter.url)
    expect(page.locator(NAMES)).to_have_text(["slow-95", "slow-60", "slow-32", "full-99", "full-94", "full-91"])
    for evidence, worst in (("Throttled", "slow-95"), ("Unreclaimable", "full-99")):
        expect(page.locator("#concerns article", has_text=evidence).locator("a.name")).to_have_text(worst)


def test_the_place_and_the_focus_outlast_a_reload_and_the_way_back(page, tree, serve):
    for number in range(60):
        tree.add(f"jobs/job-{number}")
    page.set_viewport_size({"width": 1400, "height": 400})
    page.goto(f"{serve().url}/#filter=job&sort=name&reverse=1")
    page.get_by_role("link", name="job-59").wait_for()
    page.locator("#scroller").evaluate("box => box.scrollTop = 1800")
    link = page.get_by_role("link", name="job-18", exact=True)
    link.focus()

    def place():
        return page.url, page.evaluate("[scrollY, document.querySelector('#scroller').scrollTop]")

    def opened():
        page.keyboard.press("Enter")
        expect(page.locator("#name")).to_be_focused()

    before = place()
    for there_and_back in (
        [page.reload],
        [opened, page.go_back],
        [opened, page.reload, page.get_by_role("link", name="All sandboxes").click],
    ):
        for step in there_and_back:
            step()
        expect(link).to_be_focused()
        assert place() == before

    page.keyboard.press("Escape")
    expect(page.locator("#ended")).to_be_focused()
    page.locator("#filter").press("Tab")
    expect(page.get_by_role("button", name="Skip the table")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#ended")).to_be_focused()


def test_the_ends_move_after_a_tap_and_say_when_a_pointer_holds_them(page, browser, tree, serve, tmp_path):
    tree.add("jobs/doomed", LIMITED)
    exporter = serve(state_dir=stored(tmp_path, [ended("earlier")]))
    page.goto(exporter.url)
    page.locator("#ends .life").hover()
    expect(page.get_by_text("Paused")).to_be_visible()
    with browser.new_page(is_mobile=True, has_touch=True, viewport={"width": 390, "height": 800}) as phone:
        phone.goto(exporter.url)
        phone.locator("#ends .life").tap()
        tree.oom("jobs/doomed")
        expect(phone.locator("#ends a")).to_have_text(["doomed", "earlier"])
    expect(page.locator("#ends a")).to_have_text(["earlier"])
    page.mouse.move(0, 0)
    expect(page.locator("#ends a")).to_have_text(["doomed", "earlier"])
    expect(page.get_by_text("Paused")).to_be_hidden()


def test_a_kill_stays_after_the_history_and_the_findings_window_have_passed(page, tree, serve):
    tree.add("jobs/job", LIMITED)
    exporter = serve(config="thresholds: {findings_window: 2}\ncaps: {history_samples: 3}")
    page.goto(f"{exporter.url}/#sandbox=job")
    expect(page.locator("#story")).to_have_text("It is running.")
    tree.write("jobs/job", {"memory.events": memory_events(kills=1)})
    expect(page.locator("#charts")).to_contain_text("OOM ✕")
    at = eventually(lambda: exporter.get(f"/v1/overview/{exporter.record('job')['uid']}")["kills_ms"])[0]
    eventually(lambda: exporter.get("/v1/sandboxes/job/history")[0]["timestamp"] > at + 1000)
    page.reload()
    expect(page.locator("#charts")).to_contain_text("✕")
    expect(page.locator("#story")).to_contain_text("after the kernel killed one of its processes")
    expect(page.locator("#events")).to_contain_text("the sandbox lived on")
    expect(page.locator("#findings article.warning")).to_contain_text("killed")


def test_a_phone_shows_findings_kills_and_limits_and_can_restore_the_order(page, tree, serve):
    exporter = serve()
    mixed_fleet(tree, exporter)
    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(exporter.url)
    row = page.locator("tbody tr", has_text="full")
    for cell, text in {"findings": "memory limit", "cpu": "/ 0.5", "memory": "/ 512 MiB", "oom": "0"}.items():
        expect(row.locator(f"td.{cell}").get_by_text(text)).to_be_visible()
        assert row.locator(f"td.{cell}").evaluate("cell => cell.scrollWidth <= cell.clientWidth"), cell
    page.get_by_role("button", name="Memory").click()
    expect(page.locator(NAMES)).to_have_text(["roomy", "full", "calm", "slow"])
    page.get_by_role("button", name="Findings").click()
    expect(page.locator(NAMES)).to_have_text(["slow", "full", "calm", "roomy"])


def test_a_token_too_long_for_a_header_brings_the_form_back(page, serve):
    page.goto(serve(env={"SANDBOX_EXPORTER_TOKEN": "s3cret"}).url)
    page.locator("#token").fill("x" * 9000)
    page.keyboard.press("Enter")
    expect(page.get_by_text("refused")).to_be_visible()
    page.reload()
    page.locator("#token").fill("s3cret")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing needs attention")).to_be_visible()
