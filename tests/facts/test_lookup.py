import http.server
import json
import threading
from urllib.parse import parse_qsl, urlsplit

import pytest

from qurious.facts import service

CITY = "Paris is the capital city of France, on the Seine."
TOWN = "Paris is a small city in Texas, known for cattle."
FILM = "Paris is a film about cattle in Texas."
QUESTION = {"question": "How big is Paris?", "entity": "Paris", "entity_type": "GPE"}
TEXAN = QUESTION | {"context": "A film was made about cattle in Texas."}
KEY = "not-a-real-key"


def wikipedia(*texts):
    pages = [
        {"index": index, "title": "Paris", "extract": text, "fullurl": f"page{index}"}
        for index, text in enumerate(texts, 1)
    ]
    junk = {"index": 0, "title": "Paris", "extract": "Paris may mean:", "pageprops": {"disambiguation": ""}}
    return {"batchcomplete": True, "query": {"pages": [*reversed(pages), junk]}}


def wikidata(*texts):
    items = [{"label": "Paris", "description": text.removeprefix("Paris is ")[:-1]} for text in texts]
    return {"search": [{"label": "Paris"}, *items], "success": 1}


def google(*texts):
    results = [
        {
            "name": "Paris",
            "@type": ["Thing", "Movie" if text == FILM else "Place"],
            "detailedDescription": {"articleBody": f"{text} "},
        }
        for text in texts
    ]
    return {"itemListElement": [{"result": result} for result in [{"name": "Paris"}, *results]]}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((dict(parse_qsl(urlsplit(self.path).query)), self.headers))
        status, body, headers = self.server.replies.pop(0)
        if status is None:
            return  # Hangs up.
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path, qurious):
    """A stand-in for the services on loopback, which gives its `replies` in turn."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("QURIOUS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as local:
        local.asked, local.replies, local.waits = [], [], []
        monkeypatch.setattr(service.time, "sleep", local.waits.append)
        url = f"http://127.0.0.1:{local.server_port}/"
        local.describe = lambda provider, *argv, **options: qurious(
            "facts", "describe", *argv, "--lookup", provider, "--lookup-url", url, **options
        )
        threading.Thread(target=local.serve_forever, args=(0.01,)).start()
        yield local
        local.shutdown()


@pytest.mark.parametrize("reply", [wikipedia, wikidata, google])
def test_type_and_passage_choose_the_result(server, jsonl, reply):
    server.replies = [(200, reply(FILM, CITY, TOWN), {})]
    path = jsonl(TEXAN, QUESTION, QUESTION | {"context": "Nothing alike."})
    outcome = server.describe(reply.__name__, path, "--contact", "me@example.org")
    assert [line["description"] for line in outcome.lines] == [TOWN, CITY]
    assert "Dropped 1: no description" in outcome.err
    [(parameters, headers)] = server.asked
    assert {"Paris", "20"} <= set(parameters.values())
    assert headers["User-Agent"].startswith("qurious/")
    assert "me@example.org" in headers["User-Agent"]
    assert headers["X-Goog-Api-Key"] == (KEY if reply is google else None)


@pytest.mark.parametrize(
    ("provider", "empty"),
    [
        ("wikipedia", {"batchcomplete": True}),
        ("wikidata", {"search": []}),
        ("google", {"itemListElement": []}),
    ],
)
def test_an_empty_reply_is_counted_and_another_shape_is_not_cached(server, jsonl, provider, empty):
    server.replies = [(200, {"other": 1}, {}), (200, empty, {})]
    assert f"as {provider} does" in server.describe(provider, jsonl(QUESTION), fails=True).err
    assert "Dropped 1: no description" in server.describe(provider, jsonl(QUESTION)).err


def test_it_waits_as_told(server, jsonl):
    server.replies = [
        (429, "slow down", {"Retry-After": "7"}),
        (200, {"error": {"code": "maxlag", "info": "lagged"}}, {"Retry-After": "5"}),
        (503, {}, {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}),
        (None, None, None),
        (200, wikipedia(CITY), {}),
    ]
    [line] = server.describe("wikipedia", jsonl(QUESTION)).lines
    assert (line["description"], line["description_url"]) == (CITY, "page1")
    assert server.waits == [7, 5, 0, 16]


def test_it_does_not_wait_for_hours(server, jsonl):
    server.replies = [(429, {}, {"Retry-After": "7200"})]
    assert "pause of 7200 s" in server.describe("wikipedia", jsonl(QUESTION), fails=True).err
    assert not server.waits


def test_the_same_command_continues_after_a_failure(server, jsonl, tmp_path):
    out = tmp_path / "out.jsonl"
    argv = "wikidata", jsonl(QUESTION, QUESTION | {"entity": "Texas"}), "--out", out
    server.replies = [(200, wikidata(CITY), {})] + [(500, {}, {})] * service.ATTEMPTS
    assert "the same command continues" in server.describe(*argv, fails=True).err
    assert not out.exists()
    server.replies, server.asked = [(200, wikidata("Paris is Texas's smallest capital."), {})], []
    server.describe(*argv)
    assert [parameters["search"] for parameters, _ in server.asked] == ["Texas"]
    assert len(out.read_text().splitlines()) == 2


def test_the_key_stays_out_of_urls_messages_and_files(server, jsonl, tmp_path, monkeypatch):
    server.replies = [
        (200, google(CITY), {}),
        (403, {"error": {"code": 403, "message": f"The key {KEY} is suspended."}}, {}),
        (302, {}, {"Location": "/elsewhere"}),
    ]
    path = jsonl(QUESTION, QUESTION | {"entity": "Lyon"})
    outcome = server.describe("google", path, fails=True)
    assert "[key] is suspended" in outcome.err
    assert "answered 302" in server.describe("google", path, fails=True).err
    files = [file.read_text() for file in tmp_path.rglob("*.json")]
    assert files
    assert KEY not in str([outcome, files, [parameters for parameters, _ in server.asked]])
    monkeypatch.delenv("GOOGLE_API_KEY")
    assert "set GOOGLE_API_KEY" in server.describe("google", path, fails=True).err


def test_a_local_table(qurious, jsonl, tmp_path):
    table = tmp_path / "entities.csv"
    table.write_text(f'Name;Type;Description\nParis;Movie;"{FILM}"\nparis;City;"{TOWN}"\nRome;City;\n')
    questions = ["Who was born in Paris?", "Who was born in Rome?", "Why is it so?"]
    outcome = qurious("facts", "describe", jsonl(*({"question": q} for q in questions)), "--entities", table)
    assert [(line["entity"], line["description"]) for line in outcome.lines] == [("Paris", TOWN)]
    assert all(text in outcome.err for text in ("1: no description", "1: no entity", "skipped 1 rows"))


def test_names_match_however_they_are_encoded(qurious, jsonl):
    table = jsonl({"entity": "Zu\u0308rich", "description": "A city."}, name="entities.jsonl")
    path = jsonl({"question": "Where is it?", "entity": "Z\u00dcRICH"})
    assert qurious("facts", "describe", path, "--entities", table).lines[0]["description"] == "A city."
