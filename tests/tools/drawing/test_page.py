"""The HTML page, in headless Chromium."""

import pytest

import graphc
from tests.corpus import EXAMPLES
from tests.tools.drawing.browser import browser
from tests.tools.drawing.specs import HOSTILE, RNN, hostile_spec

pytestmark = pytest.mark.slow

CELL = (".node", "tanh(")


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture(scope="module")
def rnn_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "rnn.html"
    graphc.loads(RNN).draw(path)
    return path


@pytest.fixture
def page(tab, rnn_page):
    tab.open(rnn_page)
    yield tab
    assert tab.seen("Runtime.exceptionThrown") == []
    requests = {sent["request"]["url"] for sent in tab.seen("Network.requestWillBeSent")}
    assert {url for url in requests if not url.startswith("data:")} == {rnn_page.as_uri()}


def shows_details(page):
    return not page.value("document.querySelector('aside').hidden")


def test_a_click_shows_the_type_and_the_source_line(page):
    page.click(*CELL)
    assert shows_details(page)
    assert page.text("#values") == "newf32[4]"
    assert page.text("#place") == "<text>:12:12"
    assert page.text("#source") == "new: tanh(x @ w + h)  # one step"
    assert page.text("mark") == "tanh(x @ w + h)"
    assert page.value("document.querySelectorAll('.attached').length") == 4
    page.drag(5, 300)
    assert not shows_details(page)


def test_dragging_pans_and_selects_nothing(page):
    x, y, width = page.rectangle(*CELL)
    page.drag(x, y, 50, -30)
    assert page.rectangle(*CELL) == pytest.approx([x + 50, y - 30, width], abs=1)
    assert not shows_details(page)


def test_zoom_keeps_what_is_under_the_pointer(page):
    before = x, y, width = page.rectangle(*CELL)
    page.mouse("mouseWheel", x, y, deltaX=0, deltaY=-200)
    page.mouse("mouseMoved", x, y)
    *centre, zoomed = page.rectangle(*CELL)
    assert centre == pytest.approx([x, y], abs=2)
    assert zoomed > 1.3 * width
    page.click("#zoom-out")
    assert page.rectangle(*CELL)[2] < zoomed
    page.click("#fit")
    assert page.rectangle(*CELL) == pytest.approx(before, abs=1)


def test_search_marks_and_visits_its_matches(page):
    page.press("/")
    page.send("Input.insertText", text="TANH")
    assert page.text("#count") == "1 found"
    assert "tanh(" in page.text(".match")
    page.press("Enter")
    assert page.text("#name") == "new"
    assert page.rectangle(*CELL)[:2] == pytest.approx(page.rectangle("main")[:2], abs=1)
    page.press("Escape")
    assert page.value("document.querySelectorAll('.match, .selected').length") == 0


def test_shift_and_enter_goes_back_and_wraps_around(page):
    page.press("/")
    page.send("Input.insertText", text="f32")
    count = int(page.text("#count").split()[0])
    visited = []
    for shift in (True, False, True, True):
        page.send("Input.dispatchKeyEvent", type="keyDown", key="Enter", modifiers=8 * shift)
        visited.append(int(page.text("#count").split()[0]))
    assert visited == [count, 1, count, count - 1]


def test_a_click_opens_a_folded_call_and_back_returns(tab, tmp_path):
    graphc.load(EXAMPLES / "recurrent.yaml").draw(tmp_path / "page.html")
    tab.open(tmp_path / "page.html")
    adam = (".node", "optim.adam(")
    before = tab.rectangle(*adam)
    assert "beta1" not in tab.text("main")
    tab.click(*adam)
    assert tab.text("#name") == "new"
    assert "call optim.adam" in tab.text("main")
    tab.press("Escape")
    tab.click(".node", "m_scale")
    assert tab.text("#place").startswith("std:optim:")
    tab.click("#back")
    assert tab.rectangle(*adam) == pytest.approx(before, abs=1)
    assert tab.value("document.getElementById('back').hidden")
    assert tab.seen("Runtime.exceptionThrown") == []


@pytest.mark.parametrize("text", HOSTILE[:4])
def test_text_stays_text(tab, tmp_path, text):
    graphc.loads(hostile_spec(text)).draw(tmp_path / "page.html")
    tab.open(tmp_path / "page.html")
    tab.click("#b1")
    assert tab.text("h1") == tab.value("document.title") == tab.text("#name") == text
    tab.click(".node", "doubled")
    assert tab.text("#source") == f"doubled: x * 2  # {text}"
    assert tab.value("[window.hacked ?? 0, document.scripts.length, document.images.length]") == [
        0,
        2,
        0,
    ]
    assert tab.seen("Runtime.exceptionThrown") == []
