"""Downloads from a hub of our own, which can fail for any one request."""

import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants
from tiny_models import TEMPLATE, cut_into_shards, write_folder
from write_gguf import write_gguf

from examples.support.model_files import ModelError, download
from examples.support.sources import locate

COMMIT = "1" * 40
LOST = "a lost connection"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = self.path.partition("?")[0], self.server.files
        status = next((fault for part, fault in self.server.faults.items() if part in path), 200)
        if status == LOST:
            return
        if "/tree/" in path:
            entries = [{"type": "file", "path": n, "size": len(files[n]), "oid": n} for n in files]
            body = json.dumps(entries).encode()
        elif path.startswith("/api/"):
            body = json.dumps({"id": "me/tiny", "sha": COMMIT}).encode()
        elif (body := files.get(path.rpartition("/")[2])) is None:
            status = 403  # as a proxy may answer for a file that does not exist
        body = body if status == 200 else b""
        self.send_response(status)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """It serves a model in shards. `faults` maps a part of a request's path to its status."""
    folder = cut_into_shards(write_folder(tmp_path / "tiny", "llama"))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    (folder / "generation_config.json").write_text("{}")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.files, server.faults = folder, files_in(folder), {}
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(time, "sleep", lambda _: None)  # between the client's retries
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def go_offline(monkeypatch):
    return lambda: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def test_folder_is_fetched_without_what_it_does_not_need(hub):
    del hub.files["generation_config.json"]
    needed = dict(hub.files)
    hub.files["pytorch_model.bin"] = b"weights"
    assert files_in(locate("me/tiny")) == needed


@pytest.mark.parametrize("fault", [403, 503, LOST])
@pytest.mark.parametrize(
    "part", ["/api/", "/tree/", "chat_template", "generation_config", "index.json", "00002-of"]
)
def test_failed_request_is_an_error(hub, part, fault):
    hub.faults[part] = fault
    with pytest.raises(ModelError, match=r"^cannot download me/tiny: [^\n]+$") as error:
        locate("me/tiny")
    assert fault == LOST or str(fault) in str(error.value)
    hub.faults.clear()
    assert files_in(locate("me/tiny")) == hub.files


@pytest.mark.parametrize("fault", [403, 503, LOST])
def test_failed_request_for_a_named_file_is_an_error(hub, fault):
    hub.faults["tokenizer.json"] = fault
    with pytest.raises(ModelError, match=r"^cannot download me/tiny: [^\n]+$") as error:
        download("me/tiny", ["config.json", "tokenizer.json"])
    assert fault == LOST or str(fault) in str(error.value)


def test_all_parts_of_a_split_file_are_fetched(hub):
    parts = {f"tiny-0000{number}-of-00002.gguf": bytes([number]) for number in (1, 2)}
    hub.files |= parts
    first = locate("me/tiny:tiny-00002-of-00002.gguf")
    assert (first.name, files_in(first.parent)) == (min(parts), parts)


def test_warm_cache_needs_no_hub(hub, go_offline, capfd):
    del hub.files["chat_template.jinja"]
    write_gguf(hub.folder, hub.folder / "tiny.gguf")
    hub.files["tiny.gguf"] = (hub.folder / "tiny.gguf").read_bytes()

    def find_all():
        named = download("me/tiny", ["config.json", "tokenizer.json"])
        return named, locate("me/tiny"), locate("me/tiny:tiny.gguf")

    expected = find_all()
    assert expected[2].read_bytes() == hub.files["tiny.gguf"]
    capfd.readouterr()
    for hub.faults["/"] in (200, 403, 503, LOST):
        assert find_all() == expected
    go_offline()
    assert find_all() == expected
    assert capfd.readouterr() == ("", "")


def test_cache_that_lacks_the_template_is_refused_offline(hub, go_offline):
    (locate("me/tiny") / "chat_template.jinja").unlink()
    go_offline()
    with pytest.raises(ModelError, match="cannot download me/tiny"):
        locate("me/tiny")


def test_cache_without_a_list_of_files_is_taken_only_on_request(hub, go_offline):
    folder = download("me/tiny", list(hub.files))
    hub.faults["/"] = 503
    with pytest.raises(ModelError, match="may hold only a part of the model"):
        locate("me/tiny")
    go_offline()
    assert locate("me/tiny") == folder


def test_file_that_the_hub_lacks_is_named(hub, refusal):
    assert refusal("me/tiny:other.gguf").startswith("generate: cannot download me/tiny:other.gguf")
    del hub.files["tokenizer.json"]
    assert refusal("me/tiny") == "generate: me/tiny lacks tokenizer.json"
