"""A stand-in for a publisher: a small checkpoint, a local server for it, and a catalog that names both."""

import contextlib
import dataclasses
import hashlib
import io
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from monai.networks.nets import UNet

from ShuffleMixerCore.models import library
from ShuffleMixerCore.models.card import Network, read_card, write_card
from ShuffleMixerCore.models.library import CATALOG
from ShuffleMixerCore.models.source import SOURCE_FILE, read_source
from ShuffleMixerCore.runtime.records import write_json
from Support.cards import changed
from Support.windows import IS_WINDOWS

NAME = "monai-spleen"
_CARD, _SOURCE = read_card(CATALOG / NAME), read_source(CATALOG / NAME)
_WORKER = """
import pathlib
from ShuffleMixerCore.models import library
from ShuffleMixerCore.worker import server
library.CATALOG = pathlib.Path({!r})
server.main()
"""


def tensors(seed=0):
    torch.manual_seed(seed)
    return UNet(3, 1, 2, (8, 32, 64), (2, 2), num_res_units=2, norm="batch").state_dict()


def checkpoint(content):
    file = io.BytesIO()
    torch.save(content, file)
    return file.getvalue()


def publish(catalog, url, content=None):
    """The real card with a smaller network. Without `content` there is no checksum."""
    network = Network("residual-unet", {"channels": [8, 32, 64], "residual_units": 2})
    write_card(changed(_CARD, network=network, patch_size=16), catalog / NAME)
    md5 = content and hashlib.md5(content).hexdigest()
    source = dataclasses.replace(_SOURCE, url=url, md5=md5, megabytes=1)
    write_json(catalog / NAME / SOURCE_FILE, dataclasses.asdict(source))


class _Handler(BaseHTTPRequestHandler):
    """Each request meets the next of the server's `faults`: a status, `cut`, `stall` or `no ranges`."""

    def do_GET(self):
        server, wanted = self.server, self.headers["Range"]
        server.ranges.append(wanted)
        fault = server.faults.pop(0) if server.faults else None
        start = int(wanted[len("bytes=") : -1]) if wanted and fault != "no ranges" else 0
        if isinstance(fault, int) or start >= len(server.content):
            self.send_error(fault or 416)
            return
        body = server.content[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body[: len(body) // 2] if fault in ("cut", "stall") else body)
        if fault == "stall":
            server.closing.wait()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(content):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.content, server.faults, server.ranges, server.closing = content, [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/model.pt"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


@contextlib.contextmanager
def standing_in(monkeypatch, folder):
    """The catalog as it is, except that the weights of `NAME` come from a local server."""
    catalog, content = folder / "catalog", checkpoint(tensors())
    catalog.mkdir()
    for name in set(library.catalog_names()) - {NAME}:
        if IS_WINDOWS:  # where a link needs a privilege
            shutil.copytree(CATALOG / name, catalog / name)
        else:
            (catalog / name).symlink_to(CATALOG / name)
    monkeypatch.setattr(library, "CATALOG", catalog)
    monkeypatch.setenv("SHUFFLEMIXER_MODELS", str(folder / "installed"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(content) as server:
        publish(catalog, server.url, content)
        yield server


def give_catalog_to_worker(monkeypatch):
    """The Slicer module's next worker reads the catalog that this process has now."""
    arguments = ["-c", _WORKER.format(str(library.CATALOG))]
    monkeypatch.setattr("ShuffleMixerSegLib.Worker.Place.WORKER_ARGUMENTS", arguments)
