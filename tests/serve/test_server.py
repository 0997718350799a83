import http.client
import json
import threading

import pytest

from site_builder.commands.serve import server as server_module
from site_builder.commands.serve.server import listen
from site_builder.commands.serve.state import PreviewNotice, PreviewState
from site_builder.errors import UsageError

PAGE = b"<html><head></head><body>page</body></html>"


@pytest.fixture
def server(tmp_path):
    site = tmp_path.resolve() / "output"
    files = ["index.html", "a b/index.html", "_runs/1/artifacts/report.html", ".git/config"]
    for name in (*files, "../secret.txt"):
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_bytes(PAGE)
    (site / "out.txt").symlink_to("../secret.txt")
    (site / "git").symlink_to(".git")
    with listen(0, site, PreviewState()) as listening:
        thread = threading.Thread(target=listening.serve_forever, args=(0.01,))
        thread.start()
        yield listening
        listening.state.close()
        listening.shutdown()
        thread.join()


@pytest.fixture
def ask(server):
    responses = []

    def ask(path, method="GET", **headers):
        connection = http.client.HTTPConnection(*server.server_address, timeout=60)
        connection.request(method, path, headers=headers)
        responses.append(connection.getresponse())
        return responses[-1]

    yield ask
    for response in responses:
        response.close()


def test_it_listens_on_loopback_alone(server):
    assert server.socket.getsockname()[0] == "127.0.0.1"


def test_a_page_gets_the_script_on_its_way_out_and_an_artifact_does_not(server, ask):
    served = ask("/?x=1").read().decode()
    assert f'data-version="{server.state.snapshot.version}"></script></head>' in served
    assert (server.folder / "index.html").read_bytes() == PAGE
    assert ask("/_runs/1/artifacts/report.html").read() == PAGE
    assert ask("/.preview/preview.js").headers["Content-Type"].startswith("text/javascript")


def test_a_folder_leads_to_its_front_page(ask):
    assert ask("/a%20b").headers["Location"] == "/a%20b/"
    assert b"page" in ask("/a%20b/").read()


def test_a_page_that_does_not_exist_yet_waits_for_the_build(ask):
    response = ask("/later.html")
    assert (response.status, b"preview.js" in response.read()) == (404, True)
    assert response.headers["Content-Type"] == "text/html; charset=utf-8"


@pytest.mark.parametrize(
    "path",
    [
        "/../secret.txt",
        "/%2e%2e/secret.txt",
        "/_runs/..%2f..%2fsecret.txt",
        "/out.txt",
        "/.git/config",
        "/git/config",
        "/.preview/server.py",
        "/_runs/",
        "/a%00",
        "/%ff",
        pytest.param("/" + "x" * 5000, id="long"),
    ],
)
def test_nothing_but_the_site_is_served(ask, path):
    response = ask(path)
    assert (response.status, b"No such page" in response.read()) == (404, True)


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9", 200), ("[::1]", 200), ("site.example", 403), ("localhost.example:80", 403)],
)
@pytest.mark.parametrize("path", ["/", "/.preview/events"])
def test_only_loopback_s_names_are_answered(ask, path, host, status):
    assert ask(path, Host=host).status == status


def test_head_sends_no_body_and_nothing_can_be_written(ask):
    assert int(ask("/", "HEAD").headers["Content-Length"]) > len(PAGE)
    assert ask("/index.html", "PUT").status == 501


def test_events_carry_the_latest_output_as_text(server, ask):
    views = (json.loads(line[6:]) for line in ask("/.preview/events") if line[:5] == b"data:")
    assert next(views)["output"] == ""
    server.state.append("x" * 100_000 + "\n10%\r100% <script>")
    output = next(views)["output"]
    assert output.endswith("\n100% &lt;script&gt;")
    assert len(output) < 21_000
    server.state.close()
    assert list(views) == []


def test_no_number_of_warnings_hides_an_error():
    state = PreviewState()
    state.notify([*(PreviewNotice(str(n), "warning") for n in range(60)), PreviewNotice("broken")])
    texts = [notice.text for notice in state.snapshot.notices]
    assert (texts[0], texts[-1]) == ("broken", "The terminal lists 11 more.")


def test_a_port_in_use_is_an_error_only_if_it_was_asked_for(server, monkeypatch):
    taken = server.server_address[1]
    with pytest.raises(UsageError, match=f"port {taken}.*--port"):
        listen(taken, server.folder, PreviewState())
    monkeypatch.setattr(server_module, "DEFAULT_PORT", taken)
    with listen(None, server.folder, PreviewState()) as other:
        assert other.server_address[1] != taken
