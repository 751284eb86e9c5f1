import bcrypt
from playwright.sync_api import expect

from sandbox_exporter import __version__
from sandbox_exporter.units import format_cores, format_duration, format_size
from tests.support.tree import MIB, memory
from tests.support.troubles import LIMITED, mixed_fleet
from tools.waiting import eventually

NAMES = "tbody a"


def test_the_fleet_is_ranked_sorted_filtered_and_live(page, tree, serve):
    exporter = serve()
    page.goto(exporter.url)
    expect(page.get_by_text("Nothing needs attention")).to_be_visible()
    expect(page.locator("#version")).to_have_text(__version__)

    mixed_fleet(tree, exporter)
    expect(page.locator(NAMES)).to_have_text(["slow", "full", "calm", "roomy"])
    expect(page.locator("#concerns article").first).to_contain_text("killed")
    expect(page.locator("#ends li")).to_contain_text(["OOMKilled"])
    expect(page.locator("tbody tr", has_text="slow").get_by_role("img", name="critical")).to_be_visible()

    page.get_by_role("button", name="Memory").press("Enter")
    expect(page.locator(NAMES)).to_have_text(["roomy", "full", "calm", "slow"])
    page.keyboard.press("Enter")
    expect(page.locator(NAMES)).to_have_text(["slow", "calm", "full", "roomy"])
    page.keyboard.type("/MEMORY")
    expect(page.locator(NAMES)).to_have_text(["full"])
    page.reload()
    expect(page.locator(NAMES)).to_have_text(["full"])


def test_one_sandbox_moves_ends_and_outlasts_a_restart(page, tree, serve, tmp_path):
    tree.add("only", LIMITED)
    exporter = serve("--cgroup", "only", state_dir=tmp_path / "state")
    eventually(lambda: len(exporter.get("/v1/sandboxes/only/history")) > 1)
    page.goto(exporter.url)
    chart = page.locator("#charts")
    expect(chart).to_contain_text("limit 512 MiB")
    expect(page.locator("#more-charts figure").first).to_contain_text("quota 0.5 CPU")

    tree.write("only", memory(490 * MIB))
    expect(chart.locator("b").first).to_have_text("490 MiB")
    expect(page.locator("#findings")).to_contain_text("At its memory limit")
    page.locator("#charts").focus()
    eventually(lambda: page.keyboard.press("ArrowLeft") or chart.locator("b").first.text_content() == "100 MiB")

    tree.oom("only")
    expect(page.locator("#state")).to_have_text("OOMKilled")
    expect(chart).to_contain_text("OOM")
    page.get_by_role("link", name="All sandboxes").click()
    page.locator("#ends").get_by_role("link", name="only").click()
    expect(page.locator("#name")).to_be_focused()

    exporter.stop()
    expect(page.locator("#connection")).to_have_text("Connection lost")
    expect(page.locator("#notice")).to_contain_text("These numbers are from")
    serve("--cgroup", "only", state_dir=tmp_path / "state", address=f"127.0.0.1:{exporter.port}")
    expect(page.locator("#connection")).to_have_text("Live")
    expect(page.locator("#notice")).to_be_hidden()
    expect(chart).to_be_visible()

    page.reload()  # now there is only the record, and the history stored with it
    expect(page.locator("#state")).to_have_text("OOMKilled")
    expect(page.locator(".tile", has_text="Peak memory")).to_contain_text("490 MiBof 512 MiB")
    expect(page.locator("#story")).to_contain_text("It ended when the kernel killed it at the memory limit of 512 MiB")
    expect(chart).to_contain_text("OOM")


def test_the_token_is_asked_for_and_stays_out_of_urls(page, tree, serve):
    tree.add("jobs/one")
    exporter, urls = serve(env={"SANDBOX_EXPORTER_TOKEN": "s3cret"}), []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{exporter.url}/#sandbox=one")
    token = page.get_by_label("SANDBOX_EXPORTER_TOKEN")
    expect(token).to_be_focused()
    expect(page.get_by_text("refused")).to_be_hidden()
    token.fill("wrong")
    token.press("Enter")
    expect(page.get_by_text("refused")).to_be_visible()
    token.fill(" s3cret ")
    token.press("Enter")
    expect(page.locator("#name")).to_have_text("one")
    page.reload()
    expect(page.locator("#name")).to_have_text("one")

    page.get_by_role("link", name="/metrics").click()
    expect(page.locator("body")).to_contain_text("sandbox_exporter_build_info")
    assert not [url for url in (*urls, page.url) if "s3cret" in url]
    assert all(exporter.url in url for url in urls)


def test_it_works_under_a_proxys_prefix(page, tree, serve):
    tree.add("jobs/one")
    exporter = serve()

    def proxy(route):
        prefix, _, path = route.request.url.removeprefix(exporter.url).partition("/node-1")
        answer = exporter.request("/none" if prefix else path)
        route.fulfill(status=answer.status, headers=dict(answer.headers), body=answer.body)

    page.route("**/*", proxy)
    page.goto(f"{exporter.url}/node-1/")
    page.get_by_role("link", name="one").click()
    expect(page.locator("#name")).to_have_text("one")


def test_the_browsers_own_basic_auth_works(browser, tree, serve, tmp_path):
    tree.add("jobs/one")
    hashed = bcrypt.hashpw(b"word", bcrypt.gensalt(4)).decode()
    (tmp_path / "web.yml").write_text(f"basic_auth_users:\n  ann: '{hashed}'\n")
    exporter = serve("--discover", "jobs/*", "--web.config.file", tmp_path / "web.yml")
    with browser.new_page(http_credentials={"username": "ann", "password": "word"}) as page:
        page.goto(exporter.url)
        expect(page.locator(NAMES)).to_have_text(["one"])


def test_any_name_stays_text_and_can_be_linked_to(page, tree, serve):
    markup = "<img src=x onerror=alert(1)><b>"
    shown = {
        markup: markup,
        "a&run=b #?%2F+ü'\"`x`": "a&run=b #?%2F+ü'\"`x`",
        "left\u202eright\x1b": "left\\u{202e}right\\u{1b}",
    }
    for name in shown:
        tree.add(f"{markup}/{name}", LIMITED | memory(500 * MIB))
    exporter = serve("--discover", "*/*")
    page.goto(exporter.url)
    expect(page.locator(NAMES)).to_have_text([*shown.values()])
    links = [each.get_attribute("href") for each in page.locator(NAMES).all()]
    for link, text in zip(links, shown.values(), strict=True):
        for fragment in (link, link.partition("&run=")[0]):
            page.goto(f"{exporter.url}/#sandbox=nobody")
            expect(page.get_by_text("No such sandbox")).to_be_visible()
            page.goto(f"{exporter.url}/{fragment}")
            expect(page.locator("#name")).to_be_visible()
            expect(page.locator("#name")).to_have_text(text)
    expect(page.locator("#facts")).to_contain_text(markup)
    assert page.locator("main img, main :not(figcaption span) > b").count() == 0


def test_a_thousand_rows_scroll_and_keep_the_focus(page, tree, serve):
    tree.add("jobs/one", LIMITED)
    exporter = serve()
    overview = exporter.get("/v1/overview")
    rows = [overview["sandboxes"][0] | {"uid": f"u{number}", "id": f"job-{number}"} for number in range(1000)]
    page.route("**/v1/overview", lambda route: route.fulfill(json=overview | {"sandboxes": rows}))
    page.set_viewport_size({"width": 1400, "height": 360})  # 28 rows are drawn at a time
    page.goto(exporter.url)

    page.get_by_role("link", name="job-0", exact=True).focus()
    for number in range(1, 36):
        page.keyboard.press("Tab")
        expect(page.locator(":focus")).to_have_text(f"job-{number}")
    rows.reverse()
    overview["version"] = "reversed"
    expect(page.locator("#version")).to_have_text("reversed")
    expect(page.locator(":focus")).to_have_text("job-35")

    page.locator("#filter").focus()
    page.locator("#scroller").evaluate("box => box.scrollTop = box.scrollHeight")
    expect(page.locator(NAMES).last).to_have_text("job-0")
    assert page.locator(NAMES).count() < 100


def test_the_page_spells_things_as_the_terminal_does(page, serve):
    page.goto(serve().url)

    def spelt(function, values):
        script = "async ([name, values]) => values.map((await import('./static/format.js'))[name])"
        return page.evaluate(script, [function, values])

    sizes, times, cores = [0, 1023, 1536, 99.96 * MIB, 3e12, 5e15], [0.004, 1, 119.94, 120, 7300, 3e5], [0.05, 1, 2.5]
    assert spelt("size", sizes) == [*map(format_size, sizes)]
    assert spelt("duration", times) == [*map(format_duration, times)]
    assert spelt("cores", cores) == [*map(format_cores, cores)]
