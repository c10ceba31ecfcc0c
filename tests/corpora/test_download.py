"""Every test talks to a server of its own, on the loopback interface."""

import http.server
import threading

import pytest

CONTENT = bytes(range(256)) * 40
ZIP = "glove.6B.zip"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers["Range"]))
        step = server.script.pop(0) if server.script else {}
        if "status" in step:
            return self.send_error(step["status"])
        content = step.get("content", CONTENT)
        ranged = self.headers["Range"] and step.get("ranges", True)
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if ranged else 0
        self.send_response(206 if ranged else 200)
        if ranged:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header("Content-Type", step.get("type", "application/zip"))
        self.send_header("Content-Length", str(len(content) - start))
        self.send_header("ETag", f'"{hash(content)}"')
        self.end_headers()
        return self.wfile.write(content[start : step.get("cut_at")])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """`script` says how to answer each request in turn; after that, the server behaves."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("qurious.corpora.download.RETRY_WAITS", (0,))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.script = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def download(qurious, server, tmp_path):
    mirror = f"http://127.0.0.1:{server.server_port}"
    return lambda *names, **options: qurious("download", *names, "--mirror", mirror, "--out", tmp_path, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_files_arrive_once_with_their_terms(download, server, tmp_path):
    outcome = download("squad")
    assert contents(tmp_path) == {"train-v1.1.json": CONTENT, "dev-v1.1.json": CONTENT}
    assert outcome.out.splitlines() == [f"{tmp_path}/train-v1.1.json", f"{tmp_path}/dev-v1.1.json"]
    assert "CC BY-SA 4.0" in outcome.err
    assert "already there" in download("squad").err
    assert "another edition" in download("squad", "2.0", fails=True).err
    assert len(server.requests) == 2


def test_cut_connections_are_resumed_so_long_as_they_advance(download, server, tmp_path):
    server.script = [{"cut_at": 1000}, {"cut_at": 2000}, {"cut_at": 3000}]
    download("glove", "6B")
    assert contents(tmp_path) == {ZIP: CONTENT}
    assert [span for _, span in server.requests] == [None, "bytes=999-", "bytes=1999-", "bytes=2999-"]


def test_the_same_command_resumes_after_a_failure(download, server, tmp_path):
    server.script = [{"cut_at": 1000}, {"status": 503}]
    assert "HTTP 503" in download("glove", "6B", fails=True).err
    assert not (tmp_path / ZIP).exists()
    download("glove", "6B")
    assert (contents(tmp_path), server.requests[-1]) == ({ZIP: CONTENT}, (f"/{ZIP}", "bytes=999-"))


@pytest.mark.parametrize(
    "script",
    [
        [{"cut_at": 1000}, {"ranges": False}],
        [{"cut_at": 1000, "content": CONTENT[::-1]}],
        [{"cut_at": 1000}, {"status": 416}],
    ],
)
def test_a_file_that_cannot_be_resumed_starts_again(download, server, tmp_path, monkeypatch, script):
    monkeypatch.setattr("qurious.corpora.download.RETRY_WAITS", (0, 0))
    server.script = script
    download("glove", "6B")
    assert contents(tmp_path) == {ZIP: CONTENT}


@pytest.mark.parametrize(("step", "message"), [({"status": 404}, "HTTP 404"), ({"type": "text/html"}, "web page")])
def test_a_wrong_reply_leaves_nothing(download, server, tmp_path, step, message):
    server.script = [step]
    assert message in download("stackexchange", "nosuch", fails=True).err
    assert contents(tmp_path) == {}


def test_sites_are_known_by_short_or_full_names(download, server):
    sites = "ai", "AI.stackexchange.com", "math.meta", "stackoverflow", "ru.stackoverflow", "mathoverflow"
    assert [url.rpartition("/")[2] for url in download("stackexchange", *sites, "--list").out.split()] == [
        "ai.stackexchange.com.7z",
        "math.meta.stackexchange.com.7z",
        "stackoverflow.com-Posts.7z",
        "ru.stackoverflow.com.7z",
        "mathoverflow.net.7z",
    ]
    assert not server.requests


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["sqad"], "did you mean 'squad'"),
        (["glove", "1T"], "unknown edition"),
        (["stackexchange"], "name the sites"),
        (["stackexchange", "../ai"], "not a site's name"),
    ],
)
def test_a_wrong_name_fetches_nothing(download, server, names, message):
    assert message in download(*names, fails=True).err
    assert not server.requests
