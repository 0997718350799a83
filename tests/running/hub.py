"""A kernel as kernel-builder lays it out, and a server that offers it as the Hub does."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "0123456789abcdef0123456789abcdef01234567"
METADATA = {
    "id": "_doubler_cpu_f12afc9",
    "name": "doubler",
    "version": 1,
    "license": "MIT",
    "python-depends": [],
    "backend": {"type": "cpu"},
}
BENCHMARK = """
import torch
from kernels.benchmark import Benchmark

torch.set_num_threads(1)

class DoubleBenchmark(Benchmark):
    def setup(self):
        self.x = torch.randn(256, device=self.device)
        self.out = torch.empty_like(self.x)

    def benchmark_small(self):
        self.kernel.double(self.out, self.x)

    def verify_small(self):
        return self.x * 2

    benchmark_large, verify_large = benchmark_small, verify_small
"""


def kernel_files(factor=2):
    code = f"import torch\n\ndef double(out, x):\n    torch.mul(x, {factor}, out=out)\n"
    return {
        "benchmarks/benchmark.py": BENCHMARK,
        "build/torch-cpu/__init__.py": code,
        "build/torch-cpu/metadata.json": json.dumps(METADATA),
    }


@contextlib.contextmanager
def hub(files):
    """Its address. Only the publisher `trusted` is trusted."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = _answer(unquote(urlsplit(self.path).path), files)
            data = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(404 if body is None else 200)
            if body is None:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha1(data).hexdigest())
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(data)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _answer(path, files):
    if path.endswith("/overview"):
        return {"name": path.split("/")[3], "trustedKernelPublisher": "/trusted/" in path}
    if path.endswith("/refs"):
        branch = {"name": "v1", "ref": "refs/heads/v1", "targetCommit": COMMIT}
        return {"branches": [branch], "converts": [], "tags": []}
    if path.endswith(f"/tree/{COMMIT}/build"):
        return [{"type": "directory", "path": "build/torch-cpu", "oid": COMMIT}]
    if path.endswith(f"/tree/{COMMIT}"):
        return [{"type": "file", "path": n, "size": len(files[n]), "oid": COMMIT} for n in files]
    if "/revision/" in path:
        return {"id": "trusted/doubler", "sha": COMMIT}
    return files.get(path.partition(f"/resolve/{COMMIT}/")[2])
