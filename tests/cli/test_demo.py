import json
import shutil
import socket
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from lxml import html
from stubs import Swap, WordList

import emb2emb_fast as ef
from emb2emb_fast.cli.commands import demo
from emb2emb_fast.cli.demo.results import MAX_CHARACTERS, answer
from emb2emb_fast.cli.main import main

FORMATS = Path(__file__).parent.parent / "rewriting" / "formats"
MARKUP = '<img src=x onerror="window.ran=1"> ${7*7} {{7*7}} **a** &amp;'


@pytest.fixture
def stubbed():
    rewriter = ef.Rewriter.load()
    rewriter.checker = WordList(refused=["nice"])
    return rewriter


@pytest.fixture
def serving(only_loopback, monkeypatch):
    """Runs the command in a thread, and gives its address."""
    pytest.importorskip("gradio", reason="needs the 'demo' extra")
    import uvicorn

    for name, value in {"SERVER_NAME": "0.0.0.0", "SHARE": "True", "ANALYTICS_ENABLED": "True"}.items():
        monkeypatch.setenv(f"GRADIO_{name}", value)
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY", raising=False)  # Gradio sets it
    run = uvicorn.Server.run

    @contextmanager
    def serve(*arguments):
        started, ready = [], threading.Event()

        def announcing(server, sockets):
            started.extend([server, sockets[0].getsockname()])
            ready.set()
            run(server, sockets)

        def command():
            try:
                main(["demo", "--port", "0", *arguments])
            finally:
                ready.set()

        monkeypatch.setattr(uvicorn.Server, "run", announcing)
        thread = threading.Thread(target=command, daemon=True)
        thread.start()
        ready.wait()
        server, (host, port) = started
        try:
            assert host == "127.0.0.1"
            yield f"http://{host}:{port}/"
        finally:
            server.should_exit = True
            thread.join()

    return serve


@pytest.fixture
def tab():
    """A page in Chromium, which can reach only this machine. The test fails if it asked for anything else."""
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with api.sync_playwright() as playwright:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = playwright.chromium.launch(executable_path=chromium, args=[rules, "--disable-gpu"]).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        api.expect.set_options(timeout=30_000)
        yield page, api.expect
    assert {url.split(":")[1] for url in requests if url.startswith("http")} == {"//127.0.0.1"}
    assert errors == []


def without(tag, page):
    """The text of each rewrite, less what is marked with `tag`."""
    lines = html.fromstring(page).find_class("rewrite")
    return ["".join(line.xpath(f".//text()[not(parent::{tag})]")) for line in lines]


def test_the_rewrites_are_ranked_and_their_edits_marked(stubbed):
    source = "The soup was cold,  and the waiter rude.\nWe left."
    (best,) = stubbed.search([source], "positive", Swap(), n=5)
    page = answer(stubbed, source, "positive", method=Swap())
    assert len(best.alternatives) == 3
    assert without("del", page) == [rewrite.text for rewrite in (best, *best.alternatives)]
    assert without("ins", page) == [source] * 4
    notes = [" ".join(note.text_content().split()) for note in html.fromstring(page).find_class("note")]
    assert [note.split(" · ")[0] for note in notes] == ["Success"] * 3 + ["No success: refused"]


def test_kept_and_banned_phrases_stand_between_commas(stubbed):
    source = "The cold brew was bad."
    assert without("del", answer(stubbed, source, "positive", 1, Swap(), keep="tea, cold brew , ,")) == [source]
    page = answer(stubbed, source, "positive", 1, Swap(), ban="good,nice")
    assert without("del", page) == ["The fine brew was fine."]


@pytest.mark.parametrize("place", ["source", "replacement", "target"])
def test_markup_stays_text(stubbed, place):
    source = "The soup was bad. " + (MARKUP if place == "source" else "")
    editor = Swap([f"good {MARKUP}" if place == "replacement" else "good"])
    page = html.fromstring(answer(stubbed, source, MARKUP if place == "target" else "positive", method=editor))
    assert MARKUP in page.text_content()
    assert {element.tag for element in page.iter()} <= {"ol", "li", "p", "span", "del", "ins"}


@pytest.mark.parametrize(
    ("text", "message"), [(" \n", "Type a text"), ("a" * (MAX_CHARACTERS + 1), "takes 5,000 characters, not 5,001")]
)
def test_a_blank_or_long_text_gets_a_message(bundled, text, message):
    assert message in answer(bundled, text, "positive")


def test_the_commands_mistakes_are_named(monkeypatch, capsys):
    monkeypatch.setattr(demo, "find_spec", lambda name: True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["demo", "--port", str(taken.getsockname()[1])]) == 2
    assert "choose another with --port" in capsys.readouterr().err
    assert main(["demo", "--port", "70000"]) == 2
    assert "0..65535" in capsys.readouterr().err
    monkeypatch.setattr(demo, "find_spec", lambda name: None)
    assert main(["demo"]) == 2
    assert "'demo' extra" in capsys.readouterr().err


def test_the_server_answers_this_machine_alone_whatever_the_environment_says(serving, bundled):
    with serving() as url:
        with urlopen(url + "config") as response:
            assert response.headers["Content-Security-Policy"].startswith("default-src 'self'")
            config = json.load(response)
        assert (config["analytics_enabled"], config["stylesheets"]) == (False, [])

        data = ["The soup was terrible.", "positive", 1, "auto", "", ""]
        call = url + "gradio_api/call/rewrite"
        with urlopen(Request(call, json.dumps({"data": data}).encode(), {"Content-Type": "application/json"})) as sent:
            event = json.load(sent)["event_id"]
        with urlopen(f"{call}/{event}") as response:
            (page,) = json.loads(response.read().decode().rpartition("data: ")[2])
        assert without("del", page) == bundled.rewrite(data[:1], "positive", n=5)[0]

        with pytest.raises(HTTPError, match="400"):
            urlopen(Request(url, headers={"Host": "elsewhere.test"}))


def test_the_page_in_a_browser(serving, tab, bundled):
    page, expect = tab
    first = page.locator("#results .rewrite").first
    with serving("The soup was terrible.") as url:
        page.goto(url)
        expect(first.locator("del")).to_have_text("terrible")
        expect(page.locator("#results li")).to_have_count(5)

        page.get_by_label("range slider for Strength").press("Home")
        expect(first).to_have_text("The soup was terrible.")
        page.get_by_label("number input for Strength").fill("1")
        expect(first.locator("del")).to_have_text("terrible")

        page.get_by_label("Text").fill(f"The soup was delicious. {MARKUP}")
        page.get_by_label("Target").click()
        page.get_by_role("option", name="negative").click()
        expect(first.locator("del").first).to_have_text("delicious")
        expect(first).to_contain_text(MARKUP)

        page.get_by_label("Target").fill(MARKUP)
        page.get_by_label("Target").press("Enter")
        expect(page.locator("#results .mistake")).to_contain_text(MARKUP)
        assert page.evaluate("window.ran") is None


def test_a_model_of_pairs_in_a_browser_has_no_target(serving, tab):
    page, expect = tab
    with serving("--model", str(FORMATS / "1-pairs")) as url:
        page.goto(url)
        expect(page.locator("#results")).to_contain_text("Type a text")
        expect(page.get_by_label("Target")).to_be_hidden()
        page.get_by_label("Text").fill("The judge hid a lamp.")
        page.get_by_role("button", name="Rewrite").click()
        expect(page.locator("#results .rewrite").first).to_contain_text("judge")
