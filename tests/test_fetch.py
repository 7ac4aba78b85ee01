"""Fetching, against a server of our own on the loopback interface."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gkjax.api.downloads import SETS, PinnedFile, PinnedSet, fetch_sets
from gkjax.core.errors import InvalidInput
from gkjax.core.files import sha256

CONTENT = {"policy.onnx": b"weights", "meshes/left foot.STL": b"triangles"}
POLICY_URL = "/owner/repo/abc/export/policy.onnx"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path not in self.server.files:
            self.send_error(404)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.files[self.path])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    """Serves the set `toy`."""
    pins = [PinnedFile(n, f"export/{n}", hashlib.sha256(body).hexdigest()) for n, body in CONTENT.items()]
    monkeypatch.setitem(SETS, "toy", PinnedSet("owner/repo", "abc", tuple(pins)))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}/", []
        server.files = {f"/owner/repo/abc/export/{n}".replace(" ", "%20"): b for n, b in CONTENT.items()}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_files_land_in_the_data_folder_quietly(server, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("GKJAX_DATA", str(tmp_path / "mes données"))
    told = []
    folders = fetch_sets(["toy", "toy"], mirror=server.url, progress=told.append)
    assert folders == {"toy": tmp_path / "mes données/toy"}
    assert contents(folders["toy"]) == CONTENT
    assert told == [f"toy/{name}" for name in CONTENT]
    assert capfd.readouterr() == ("", "")


def test_only_missing_files_are_downloaded(server, tmp_path):
    folder = fetch_sets(["toy"], folder=tmp_path, mirror=server.url)["toy"]
    (folder / "policy.onnx").unlink()
    fetch_sets(["toy"], folder=tmp_path, mirror=server.url)
    assert server.asked[len(CONTENT) :] == [POLICY_URL]


def test_a_complete_folder_is_not_written_to(server, tmp_path):
    fetch_sets(["toy"], folder=tmp_path, mirror=server.url)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    for path in before:
        path.chmod(0o555)
    assert fetch_sets(["toy"], folder=tmp_path, mirror=server.url) == {"toy": tmp_path / "toy"}
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before
    assert len(server.asked) == len(CONTENT)


def test_a_changed_file_is_kept(server, tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/policy.onnx").write_bytes(b"retrained")
    with pytest.raises(InvalidInput, match=r"policy\.onnx: differs from the pinned file"):
        fetch_sets(["toy"], folder=tmp_path, mirror=server.url)
    assert contents(tmp_path) == {"toy/policy.onnx": b"retrained"}


@pytest.mark.parametrize(("files", "message"), [({POLICY_URL: b"other"}, "pinned sha256"), ({}, "HTTP 404")])
def test_a_bad_download_leaves_nothing(server, tmp_path, files, message):
    server.files = files
    with pytest.raises(InvalidInput, match=message):
        fetch_sets(["toy"], folder=tmp_path, mirror=server.url)
    assert contents(tmp_path) == {}


def test_a_server_that_is_down(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(InvalidInput, match="check the network"):
        fetch_sets(["toy"], folder=tmp_path, mirror=server.url)


def test_bad_arguments_are_refused_before_any_download(server, tmp_path):
    with pytest.raises(InvalidInput, match="did you mean g1_rl_lab"):
        fetch_sets(["toy", "g1_rllab"], folder=tmp_path, mirror=server.url)
    with pytest.raises(InvalidInput, match="not a URL"):
        fetch_sets(["toy"], folder=tmp_path, mirror=server.url.removeprefix("http://"))
    (tmp_path / "file").touch()
    with pytest.raises(InvalidInput, match="choose another folder"):
        fetch_sets(["toy"], folder=tmp_path / "file", mirror=server.url)
    assert server.asked == []


@pytest.mark.parametrize("name", list(SETS))
def test_pins_match_the_real_files(data, name):
    files = SETS[name].files
    assert {file.name: sha256(data / name / file.name) for file in files} == {f.name: f.sha256 for f in files}
