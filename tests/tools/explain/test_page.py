"""The page, in headless Chromium."""

import functools
import os
import re
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from tinygrad import Tensor, dtypes

import asmgen
from tests.tools.explain.programs import HOSTILE_NAME, NUMBERS, crowded, explained, several

QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "Chromium is missing: apt-get install chromium, or set CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def tab(browser):
    tab = browser.new_page(viewport={"width": 1500, "height": 900})
    tab.set_default_timeout(120_000)
    return tab


@pytest.fixture
def visit(tab, tmp_path):
    """Opens a page. The test fails on any message in the console, or request for another file."""
    events = []
    listeners = {
        "console": lambda message: events.append(message.text),
        "pageerror": lambda error: events.append(error.stack),
        "request": lambda request: request.url.endswith("page.html") or events.append(request.url),
    }

    def visit(html, address=""):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        tab.goto((tmp_path / "page.html").as_uri() + address)
        return tab

    for name, listener in listeners.items():
        tab.on(name, listener)
    yield visit
    tab.evaluate("0")
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)
    assert events == []


def explanation(target="rdna"):
    return explained(several, target, steps=60, inputs="own")


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def rows(page, pane, kind=""):
    return texts(page, f'[data-pane="{pane}"] .row{kind} .text')


def click(page, pane, text):
    page.locator(f'[data-pane="{pane}"] .row', has_text=text).first.dispatch_event("click")


@pytest.mark.parametrize(("target", "store"), [("ptx", "st.global"), ("rdna", "global_store")])
def test_a_selection_lights_its_origins_and_descendants(visit, target, store):
    page = visit(explanation(target).html())
    page.locator('[data-pane="Assembly"] .row', has_text=store).click()
    assert any("STORE" in row for row in rows(page, "UOps", ".linked"))
    assert not any("LOAD" in row for row in rows(page, "UOps", ".linked"))
    assert any("(data0_32+" in row for row in rows(page, "C", ".linked"))
    assert rows(page, "pass", ".linked")[-1].startswith("store ")
    assert "write" in page.locator("#inspector .meaning").inner_text()

    click(page, "UOps", "LOAD")
    linked = rows(page, "Assembly", ".linked")
    assert sum(bool(re.search(r"ld\.global|global_load", row)) for row in linked) == 1
    assert not any(store in row for row in linked)
    (statement,) = rows(page, "C", ".linked")
    assert "data1_30" in statement

    click(page, "C", "(data0_32+")
    assert any(store in row for row in rows(page, "Assembly", ".linked"))
    press(page, "Escape")
    assert page.locator(".row.linked").count() == 0


def test_an_address_that_was_folded_away_leads_to_what_took_its_place(visit):
    page = visit(explanation().html())
    click(page, "UOps", "SHL")
    assert any("lshlrev" in row for row in rows(page, "Assembly", ".linked"))


def test_a_wait_says_why_and_lights_its_load(visit):
    page = visit(explanation().html())
    click(page, "Assembly", "vmcnt")
    assert "load" in page.locator("#inspector .why").inner_text()
    assert any("global_load" in row for row in rows(page, "Assembly", ".cause"))


def test_each_pass_shows_its_stream_with_its_changes(visit):
    page = visit(explanation().html())
    for stage in explanation()._reports[0].stages:
        page.locator(f'[data-pass="{stage.name}"]').dispatch_event("click")
        shown = texts(page, '[data-pane="pass"] .row')
        expected = [" ".join((line.mark.strip() + line.text).split()) for line in stage.lines]
        assert shown == expected
    page.locator('[data-pass="remove dead code"]').click()
    assert any("= address" in row for row in rows(page, "pass", ".removed"))
    page.locator('[data-pass="insert waits"]').click()
    assert {row.split()[0] for row in rows(page, "pass", ".added")} == {"s_waitcnt"}

    press(page, "2")
    changing = [x.name for x in explanation()._reports[0].stages if x.changes]
    assert texts(page, ".fold") == ["UOps", "Reference C", "lower", *changing, "Assembly"]


@pytest.mark.parametrize("target", ["ptx", "rdna"])
def test_stepping_shows_registers_the_mask_and_memory(visit, target):
    page = visit(explanation(target).html())
    press(page, "4")

    def state():
        return texts(page, ".warp :is(td, .cell, .story)")

    def output():
        return texts(page, '[data-area="data0"] .cell span')

    start, before = state(), output()
    masks = set()
    for _ in explanation(target)._reports[0].trace["steps"]:
        press(page, "ArrowRight")
        masks.add(
            page.eval_on_selector_all(".now .mask i", "x => x.map(i => i.classList[0]).join()")
        )
    # The padding at each end turns one lane off for a load.
    assert masks >= {"off" + ",on" * 7, "on," * 7 + "off", "on" + ",on" * 7}
    expected = np.pad(NUMBERS, (1, 1)) * 2 + np.pad(NUMBERS, (2, 0))
    assert [float(text) for text in output()] == expected.tolist()
    assert set(expected) <= {float(x) for x in texts(page, ".grid td") if re.match(r"\d+\.", x)}

    press(page, "ArrowLeft")
    assert page.locator(".cell.stored").count() == 32
    assert re.search(r"st\.global|global_store", rows(page, "Assembly", ".current")[0])
    press(page, "ArrowLeft")
    assert output() == before
    page.locator("#step-first").click()
    assert state() == start
    click(page, "Assembly", re.compile(r"st\.global|global_store"))
    press(page, "r")
    assert page.locator(".cell.stored").count() == 32


@pytest.mark.parametrize(
    ("dtype", "judge"),
    [
        (dtypes.fp8e4m3, ml_dtypes.float8_e4m3fn),
        (dtypes.fp8e5m2, ml_dtypes.float8_e5m2),
        (dtypes.fp8e4m3fnuz, ml_dtypes.float8_e4m3fnuz),
        (dtypes.fp8e5m2fnuz, ml_dtypes.float8_e5m2fnuz),
    ],
)
def test_floats_of_eight_bits_are_shown_by_their_values(visit, dtype, judge):
    sizes = [0, 1, 3, 4, 7, 8, 0x38, 0x41, 0x77, 0x78, 0x79, 0x7B, 0x7C, 0x7D, 0x7E, 0x7F]
    bits = np.uint8(sizes + [0x80 | size for size in sizes])

    def widened():
        return Tensor(bits.tobytes(), dtype=dtype).float()

    page = visit(asmgen.explain(widened, target="ptx", inputs="own").html())
    press(page, "4")
    for form in ("auto", "float"):
        page.locator(".controls select").select_option(form)
        shown = [float(text) for text in texts(page, '[data-area="data1"] .cell span')]
        np.testing.assert_allclose(shown, bits.view(judge).astype(np.float32), rtol=5e-3)


def stepping(visit, program, target, **options):
    page = visit(asmgen.explain(program, target=target, **options).html())
    press(page, "4")
    return page


def stories(page):
    """Each step's instruction, what is told of it, and whether the followed lane is on."""
    return page.evaluate(
        """() => Array.from({ length: document.querySelector(".controls input").max }, () => {
            document.querySelector("#step-forward").click();
            const text = (selector) => document.querySelector(selector).textContent;
            const isOn = document.querySelector(".mask .followed.on") !== null;
            return [text(".now .line"), text(".story"), isOn];
        })"""
    )


@pytest.mark.parametrize("target", ["ptx", "rdna"])
def test_a_lane_that_is_off_writes_nothing(visit, target):
    page = stepping(visit, lambda: Tensor.empty(27).pad((2, 3)).sum(), target)
    assert "made up" in page.locator(".inputs").inner_text()
    assert "Inputs made up" in " ".join(page.locator("#facts").inner_text().split())
    for _ in range(2):  # Lane 0 is off for a load, and lane 1 for the store.
        told = [(line, story) for line, story, is_on in stories(page) if not is_on]
        assert any("global" in line for line, _ in told)
        assert not any("wrote" in story.partition("The warp")[0] for _, story in told)
        assert texts(page, '[data-area="data0"] .cell span') == [f"{sum(range(28))}.0"]
        page.locator("#step-first").click()
        press(page, ".")


@pytest.mark.parametrize(
    ("target", "values"),
    [
        ("ptx", np.float32([1999000, 1999000.125, 1.2345678e-7, 3.4028235e38])),
        ("rdna", np.float64([0.1, 1 / 3, 1e300])),
        ("rdna", np.int64([5_000_000_001, -2, 2**63 - 1, 2**32])),
        ("rdna", np.uint32([2**32 - 1, 123456789, 0x3F800000])),
    ],
)
def test_a_value_in_memory_is_shown_so_that_it_reads_back_the_same(visit, target, values):
    page = stepping(visit, lambda: Tensor(values).flip(0).contiguous(), target, inputs="own")
    assert "script's own" in page.locator(".inputs").inner_text()
    page.locator("#step-last").click()
    shown = texts(page, '[data-area="data0"] .cell span')
    assert np.array(shown).astype(values.dtype).tolist() == values[::-1].tolist()
    assert values.dtype != np.float32 or shown[-1] == "1999000.0"


@pytest.mark.parametrize("target", ["ptx", "rdna"])
def test_a_word_of_two_halves_is_shown_as_both(visit, target):
    page = stepping(visit, lambda: Tensor.empty(16, dtype=dtypes.half) * 1.5, target)
    told = stories(page)
    (load,) = (story for line, story, _ in told if re.search(r"ld\.global|global_load", line))
    (store,) = (story for line, story, _ in told if re.search(r"st\.global|global_store", line))
    assert re.findall(r"[\d.]+ \| [\d.]+", load) == ["1.0 | 2.0", "3.0 | 4.0"]
    assert re.findall(r"[\d.]+ \| [\d.]+", store) == ["1.5 | 3.0", "4.5 | 6.0"]


@pytest.mark.slow
def test_halves_keep_their_type_through_a_copy_and_a_load_of_matrices(visit):
    def product():
        return Tensor.empty(32, 64, dtype="half") @ Tensor.empty(64, 32, dtype="half")

    page = stepping(visit, product, "ptx")
    run_to(page, "wait_group")
    assert texts(page, '[data-area="shared"] .stored span')[:2] == ["1.0", "2.0"]
    assert "no conflict" in run_to(page, "ldmatrix")
    assert "1.0 | 2.0" in texts(page, ".story")[0]


def test_an_integer_is_not_taken_for_the_float_that_it_resembles(visit):
    told = stories(stepping(visit, lambda: Tensor.empty(4, dtype="int32") | 0x3F800000, "rdna"))
    assert any("0x3f800001" in story for _, story, _ in told)
    assert not any(re.search(r"\d\.\d", story) for _, story, _ in told)


def test_a_large_buffer_shows_its_latest_access(visit, tinygrads_schedules):
    def summed():
        return Tensor(np.arange(32 * 301, dtype=np.float32).reshape(32, 301)).sum(1)

    page = visit(asmgen.explain(summed, target="ptx", steps=5000, inputs="own").html())
    press(page, "4")
    columns = []
    for button in ("#step-first", "#step-last"):
        page.locator(button).click()
        places = [int(text[1:-1]) for text in texts(page, '[data-area="data1"] .cell small')]
        assert [float(text) for text in texts(page, '[data-area="data1"] .cell span')] == places
        assert places == sorted(set(places)) and len(places) <= 32
        columns.append({place % 301 for place in places})
    assert columns == [{0}, {300}]


def test_live_ranges_are_bars_from_a_write_to_its_last_read(visit):
    page = visit(explanation().html())
    press(page, "3")
    click(page, "Live registers", "global_store")
    (store,) = rows(page, "Live registers", ".selected")
    line = page.locator(".row.selected").bounding_box()
    first = re.search(r"v\[(\d+):", store)[1]
    bar = page.locator(f'[data-register="v{first}"] rect.used').bounding_box()
    assert bar["y"] < line["y"] < bar["y"] + bar["height"] < line["y"] + line["height"]
    assert "16 of 16 warps" in page.locator(".occupancy").inner_text()


def test_the_keyboard_reaches_everything(visit):
    page = visit(explanation().html())
    press(page, "ArrowLeft ArrowLeft ArrowLeft Home ArrowDown End")
    assert "SINK" in rows(page, "UOps", ".selected")[0]
    press(page, "Escape n ]")
    assert page.locator("#kernel").input_value().startswith("2. ")
    assert texts(page, '#passes [aria-pressed="true"]')[0].startswith("unroll loops")
    press(page, "c")
    assert texts(page, ".row.selected .mark")[0] in ("+", "-", "~")
    # The end of a long listing is made only when it is reached.
    press(page, "/")
    page.keyboard.type("store")
    press(page, "Enter Escape")
    assert rows(page, "pass", ".selected")[0].startswith("store")
    press(page, "?")
    assert page.locator("#help").is_visible()
    press(page, "Escape 2 3 4 . ArrowRight 1")
    page.get_by_role("button", name="Host").click()
    assert any("restrict" in row for row in rows(page, "C"))


def selected_pane(page):
    return page.locator(".pane:has(.row.selected)").get_attribute("data-pane")


def test_the_arrows_go_on_from_where_a_key_or_a_link_led(visit):
    page = visit(explanation().html())
    page.locator('[data-pass="insert waits"]').click()
    press(page, "Home c ArrowRight ArrowDown")
    assert selected_pane(page) == "Assembly"

    click(page, "Assembly", "global_store")
    page.locator(".history .link", has_text="STORE").first.press("Enter")
    assert page.locator(":focus").get_attribute("aria-label") == "UOps"
    press(page, "ArrowUp")
    assert selected_pane(page) == "UOps"


def test_a_folded_pane_stays_folded_and_takes_no_keys(visit):
    page = visit(explanation().html())
    for pane in ("C", "pass"):
        page.locator(f'[data-pane="{pane}"] .fold').click()
    press(page, "ArrowDown")
    assert selected_pane(page) == "Assembly"
    for keys in ("]", "n", "3 1"):
        press(page, keys)
        assert texts(page, ".pane:not(.folded) .fold") == ["UOps", "Assembly"]
    press(page, "ArrowLeft End")
    assert selected_pane(page) == "UOps"
    page.locator('[data-pane="pass"] .fold').click()
    press(page, "End")
    assert page.locator('[data-pane="pass"] .row.selected').is_visible()


def test_a_key_with_nowhere_to_go_changes_nothing(visit):
    page = visit(explanation().html())
    press(page, "4 r")
    assert texts(page, "#step-status") == ["Select a line to run to."]
    press(page, "ArrowRight ArrowRight p")
    assert texts(page, "#step-status")[0].startswith("step 2 of")


def test_the_keyboard_scrolls_the_registers_of_a_warp(visit):
    page = visit(explained(crowded, "ptx", steps=200).html())
    press(page, "4")
    page.locator(".controls select").focus()
    press(page, "Tab End")
    page.locator(".grid tbody tr").last.evaluate(
        """row => new Promise((done, fail) => {
            new IntersectionObserver(([seen]) => seen.isIntersecting && done()).observe(row);
            setTimeout(fail, 20000);
        })"""
    )
    assert page.locator(".row.selected").count() == 0


def test_the_menu_names_the_kernel_that_is_shown_after_going_back(visit):
    page = visit(explanation().html())
    first = page.locator("#kernel").input_value(), rows(page, "UOps")
    press(page, "n")
    second = page.locator("#kernel").input_value(), rows(page, "UOps")
    page.goto("about:blank")
    page.go_back()
    page.evaluate("new Promise((done) => setTimeout(done, 200))")
    assert (page.locator("#kernel").input_value(), rows(page, "UOps")) == second != first


def test_the_theme_follows_the_system_until_it_is_switched(visit):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    page = visit(explanation().html())
    assert brightness() > 200
    page.emulate_media(color_scheme="dark")
    assert brightness() < 50
    press(page, "t")
    assert brightness() > 200
    page.emulate_media(color_scheme="light")


def test_a_name_with_html_in_it_is_shown_as_text(visit):
    page = visit(asmgen.tools.explain.Explanation(explanation()._reports, HOSTILE_NAME).html())
    press(page, "n n 2 3 4 5 1")
    assert HOSTILE_NAME in page.locator("#kernel").input_value()
    assert page.locator("#program").text_content() == HOSTILE_NAME
    assert page.title() == f"asmgen explain {HOSTILE_NAME}"
    assert page.locator("img").count() == 0 and page.locator("article").count() == 3


def test_a_notebook_shows_the_page_in_a_frame(visit):
    page = visit(f'<link rel="icon" href="data:,"><h1>Notebook</h1>{explanation()._repr_html_()}')
    frame = page.frame_locator("iframe")
    frame.locator('[data-pane="UOps"] .row', has_text="LOAD").first.click()
    assert "read memory" in frame.locator("#inspector").inner_text()
    assert page.locator("h1").all_inner_texts() == ["Notebook"]
    frame.get_by_role("button", name="Help").click()
    frame.get_by_role("button", name="Close").click()
    assert not frame.locator("#help").is_visible()


@functools.cache
def sums(target="ptx"):
    """The page of `sums.py`, with the default schedules and steps."""
    return asmgen.explain(Path(__file__).with_name("sums.py"), target=target).html()


def test_each_kernel_is_named_with_its_line_of_python(visit):
    page = visit(sums())
    first, second, *_ = (text.split(" (")[0] for text in texts(page, "#kernel option"))
    assert (first, second) == ("1. r_64_20 from sums.py:11", "2. r_64_20 from sums.py:12")
    press(page, "n")
    assert texts(page, "#source > :is(b, code)") == ["sums.py:12", "rows.max(1).realize()"]
    press(page, "n")
    told = ["sums.py:7", "return table.sum(0)", "called from sums.py:13"]
    assert texts(page, "#source > :not(button)") == told


def test_the_schedule_is_shown_with_its_reasons(visit):
    page = visit(sums())
    page.get_by_role("button", name="Schedule: teams of 8 threads").click()
    strides = [texts(page, f".schedule tr:nth-child({row}) td") for row in (1, 3, 5)]
    assert strides == [["i", "k"], ["8", "20"], ["20", "1"]]
    told = " ".join(texts(page, ".decisions dd"))
    assert "data1, the largest operand, is contiguous along k" in told
    assert "3 shuffles" in told and "does not divide 20" in told
    assert texts(page, ".teams span") == [str(thread // 8) for thread in range(64)]
    page.locator("#kernel").select_option(index=4)
    assert "It has 4 outputs, and one warp has 32 lanes" in page.locator(".schedule").inner_text()


def test_the_address_keeps_the_kernel_the_view_the_line_and_the_step(visit):
    def place():
        pressed = texts(page, ':is(#views, #passes) [aria-pressed="true"]')
        shown = texts(page, ".row.selected, .row.current, #step-status, .story, #inspector")
        return page.locator("#kernel").input_value(), pressed, selected_pane(page), shown

    page, seen = visit(sums()), {}
    for keys in ("n ] ] ArrowLeft j j", "n 4 ArrowRight ArrowRight ArrowRight . j j"):
        press(page, keys)
        seen[page.url] = place()
        page.reload()
        assert place() == seen[page.url]
    assert "kernel=3&view=step" in page.url and "step=3&lane=1" in page.url
    for address, expected in seen.items():
        page.goto(address)
        page.evaluate("new Promise((done) => setTimeout(done))")
        assert place() == expected


def test_an_address_that_leads_nowhere_opens_what_is_nearest(visit):
    page = visit(sums(), "#kernel=99&view=constructor&pass=no&pane=c&line=9999&step=-4&lane=x")
    assert page.locator("#kernel").input_value().startswith("7. ")
    assert texts(page, '#views [aria-pressed="true"]') == ["Stages"]


def test_a_small_kernel_is_stepped_to_its_result_however_late_it_comes(visit):
    page = visit(sums(), "#kernel=6&view=step")
    page.locator("#step-last").click()
    last = re.fullmatch(r"step (\d+) of \1", texts(page, "#step-status")[0])
    assert int(last[1]) > 300
    assert texts(page, '[data-area="data0"] .cell span') == [f"{6 * sum(range(51))}.0"]


def run_to(page, instruction):
    page.locator("#find").fill(instruction)
    page.locator("#find").press("Enter")
    press(page, "Escape r")
    return texts(page, ".access p")[0]


def test_an_access_shows_the_sectors_or_the_banks_that_the_lanes_touch(visit):
    page = visit(sums(), "#kernel=7&view=step")
    # Four lanes are 8 bytes apart in each sector, and use half of it.
    assert "from data1: 8 sectors of 32 bytes, where 4 would do" in run_to(page, "ld.global")
    assert texts(page, ".sector") == [f"{lane}\u2013{lane + 3}" for lane in range(0, 32, 4)]
    assert page.locator(".sector").first.get_attribute("style") == "--used:50%"
    assert "4 cycles, with a bank conflict, where 1 would do" in run_to(page, "st.shared")
    assert texts(page, ".bank") == ["4", "", "", ""] * 8
    assert page.locator(".bank").nth(4).get_attribute("title") == "Bank 4: lanes 1, 9, 17, 25"
    assert "4 sectors of 32 bytes, the fewest" in run_to(page, "st.global")

    page.locator("#kernel").select_option(index=0)
    # Four rows of 80 bytes, in vectors.
    assert "loads 16 bytes a lane from data1: 10 sectors" in run_to(page, "ld.global")


def test_a_built_kernel_has_its_python_in_the_place_of_the_uops_and_the_c(visit):
    page = visit(sums(), "#kernel=7")
    assert texts(page, ".fold") == ["Python", "lower", "Assembly"]
    click(page, "Assembly", "st.shared")
    assert rows(page, "Python", ".own") == ["23 shared[lane * 4] = source[lane * 2]"]


def is_on_screen(page, selector):
    box = page.locator(selector).bounding_box()
    return 0 < box["x"] + box["width"] / 2 < page.viewport_size["width"]


def test_in_every_pass_the_keys_and_find_act_on_a_pane_that_is_in_view(visit):
    page, chosen = visit(explanation().html()), ".pane:has(.row.selected)"
    for keys in ("2 j", "] ] ] ] ] ] j", "1 2 End"):
        press(page, keys)
        assert is_on_screen(page, chosen)
    for scrolled, keys in ((10**5, "j"), (0, "/ 0 Enter")):
        page.evaluate(f"document.querySelector('#panes').scrollLeft = {scrolled}")
        press(page, keys)
        assert is_on_screen(page, chosen)
        assert texts(page, ".active .fold") == texts(page, f"{chosen} .fold")


def test_a_key_scrolls_a_pane_sideways(visit):
    page = visit(explanation().html())
    scroller, offsets = page.locator('[data-pane="C"] .scroller'), []
    for keys in ("ArrowLeft ArrowLeft", "Shift+ArrowRight", "l", "h Shift+ArrowLeft"):
        press(page, keys)
        offsets.append(scroller.evaluate("pane => pane.scrollLeft"))
    assert offsets[0] == offsets[3] == 0 < offsets[1] < offsets[2]


def test_find_counts_its_lines_and_goes_through_them_both_ways(visit):
    page = visit(explanation().html())
    count = sum("global_load" in line.text for line in explanation()._reports[0].assembly)
    page.locator("#find").fill("GLOBAL_LOAD")
    assert texts(page, "#found") == [f"{count} lines in Assembly"]
    for key, number in (("Enter", 1), ("Enter", 2), ("Shift+Enter", 1), ("Shift+Enter", count)):
        page.locator("#find").press(key)
        assert texts(page, "#found") == [f"{number} of {count} in Assembly"]
    assert (
        rows(page, "Assembly", ".selected")
        == [x for x in rows(page, "Assembly") if "global_load" in x][-1:]
    )
    click(page, "UOps", "LOAD")
    assert texts(page, "#found") == ["0 lines in UOps"]
    press(page, "/ Escape")
    assert texts(page, "#found") == [""]


def test_a_key_leads_to_the_peak_of_pressure_and_lists_what_is_alive(visit):
    page, report = visit(explanation().html(), "#kernel=2"), explanation()._reports[1]
    vectors, scalars = (next(x for x in report.files if x.name == name) for name in "vs")
    for file, go in (
        (vectors, lambda: press(page, "m")),
        (
            scalars,
            lambda: page.locator("figure", has_text=re.compile("^s")).locator(".peak").click(),
        ),
    ):
        go()
        place = file.pressure.index(max(file.pressure))
        (line,) = (each.text for each in report.assembly if each.place == place)
        assert rows(page, "Live registers", ".selected") == [" ".join(line.split())]
        held = [name for name in texts(page, ".held b") if name[0] == file.name]
        assert len(set(held)) == max(file.pressure)
    page.locator(".values .link", has_text="s_load").first.click()
    assert rows(page, "Live registers", ".selected")[0].startswith("s_load")


def test_of_the_lines_of_c_that_a_load_lights_its_own_stands_out(visit):
    page = visit(explanation().html())
    click(page, "Assembly", re.compile("global_load.*offset"))
    (own,) = rows(page, "C", ".own")
    assert "data1_30" in own and len(rows(page, "C", ".linked")) > 1
    assert [row.split()[2] for row in rows(page, "UOps", ".own")] == ["LOAD"]
    looks = page.eval_on_selector_all(
        '[data-pane="C"] .linked',
        "rows => rows.map(getComputedStyle).map(x => x.backgroundColor + x.fontWeight)",
    )
    assert len(set(looks)) == 2


# The text that is under 12 px, or whose contrast with all that lies behind it is under WCAG's 4.5.
ILLEGIBLE = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = (colour, opacity) => {
        Object.assign(canvas, { fillStyle: colour, globalAlpha: opacity }).fillRect(0, 0, 1, 1);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
            .map((x) => x / 255)
            .map((x) => (x <= 0.04045 ? x / 12.92 : ((x + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const styles = (node) => (node ? [...styles(node.parentElement), getComputedStyle(node)] : []);
    const [seen, faults] = [new Set(), []];
    for (const node of document.querySelectorAll("#app *, dialog[open] *")) {
        const hasText = [...node.childNodes].some((x) => x.nodeType === 3 && x.data.trim());
        const kind = [node, node.parentElement, node.closest(".row")]
            .map((x) => x && x.tagName + x.getAttribute("class") + x.getAttribute("style")).join();
        if (!hasText || seen.has(kind) || !node.checkVisibility()) continue;
        seen.add(kind);
        const layers = styles(node), { color, fontSize } = layers.at(-1);
        const behind = layers.map((x) => luminance(x.backgroundColor, 1)).at(-1);
        const text = luminance(color, layers.reduce((a, x) => a * x.opacity, 1));
        const contrast = Math.max(text / behind, behind / text);
        if (parseFloat(fontSize) < 12 || contrast < 4.5) faults.push([kind, fontSize, contrast]);
    }
    return faults;
}"""


@pytest.mark.parametrize("theme", ["", "t"], ids=["light", "dark"])
def test_all_text_is_large_enough_and_has_enough_contrast(visit, theme):
    page = visit(sums("rdna"), "#kernel=3")
    press(page, theme)
    click(page, "Assembly", "vmcnt")
    for keys in ("1", "2", "m", "4 / d s _ Enter Escape r", "5", "?"):
        press(page, keys)
        assert page.evaluate(ILLEGIBLE) == []


def test_a_narrow_screen_scrolls_only_its_panes(visit):
    page = visit(sums(), "#kernel=3")
    size = page.viewport_size
    page.set_viewport_size({"width": 400, "height": 800})
    try:
        for view in "12345":
            press(page, f"{view} j")
            assert page.evaluate("document.documentElement.scrollWidth") == 400
            assert view == "5" or is_on_screen(page, ".pane:has(.row.selected)")
    finally:
        page.set_viewport_size(size)


def test_the_listings_are_plain_text_in_the_file():
    report, html = explanation()._reports[1], explanation().html()
    for lines in (report.uops, report.assembly, *(stage.stream for stage in report.stages)):
        assert "\n".join(line.text for line in lines).replace("<", "&lt;") in html


@pytest.mark.slow
def test_a_page_of_a_hundred_kernels_draws_only_what_is_in_view(visit):
    script = Path(__file__).with_name("hundred_kernels.py")
    page = visit(asmgen.explain(script, target="rdna").html())
    assert page.locator("#kernel option").count() >= 100
    for kernel in range(0, 100, 11):
        page.locator("#kernel").select_option(index=kernel)
        press(page, "3 End 4 ArrowRight 1 End")
        assert 0 < page.locator(".row").count() < 1000
