import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from napari_renal import Study, available_models, load_model
from napari_renal.errors import ModelError
from napari_renal.models.lookup import ADOPTED
from tests.segment import toys

COMMIT = "1" * 40


def test_a_name_means_the_adopted_version_and_else_the_shipped_one(tmp_path):
    study, own = Study(tmp_path, create=True), toys.tissue()
    shipped = load_model("Tissue", study)
    shutil.copytree(own.folder, tmp_path / "models" / "own")
    study.set_setting(ADOPTED, {"tissue": "models/own"})
    assert load_model("tissue", study).digest == available_models(study)[0].digest == own.digest
    assert load_model("tissue").digest == shipped.digest != own.digest


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ModelError, match=r"no model 'kidney'.*tissue, glomeruli"):
        load_model("kidney")


@pytest.fixture
def hub():
    """A hub on loopback with one repository, lab/spots. Gives its address and the paths asked."""
    files = {path.name: path.read_bytes() for path in toys.spots().folder.iterdir()}
    files |= {"modeling.py": b"raise SystemExit", "pytorch_model.bin": b"a pickle"}
    tags = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
    tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": tags[n]} for n in files]
    info = {"id": "lab/spots", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(path := urlsplit(self.path).path)
            name, body = path.rpartition("/")[2], None
            if path.startswith("/api/models/lab/spots"):
                body = json.dumps(tree if "/tree/" in path else info).encode()
            elif path.startswith("/lab/spots/resolve/"):
                body = files[name]
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body or b"")))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{tags.get(name)}"')
            self.end_headers()
            if body and self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_a_model_from_the_hub_brings_its_card_and_weights_only(hub, tmp_path):
    address, asked = hub
    script = """
from napari_renal import RenalError, load_model
from huggingface_hub import constants
print(load_model("hf:lab/spots").digest)
try:
    load_model("hf:lab/absent")
except RenalError as error:
    print(error)
constants.HF_HUB_OFFLINE = True
print(load_model("hf:lab/spots").digest)
"""
    own = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))}
    own |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path), "no_proxy": "*", "NO_PROXY": "*"}
    done = subprocess.run([sys.executable, "-c", script], env=own, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    online, refusal, offline = done.stdout.splitlines()
    assert online == offline == toys.spots().digest
    assert "Cannot download 'lab/absent'" in refusal
    fetched = {path.rpartition("/")[2] for path in asked if "/resolve/" in path}
    assert fetched == {"card.json", "weights.safetensors"}
    assert [path for path in asked if "/lab/" not in path] == []
