import importlib.util
import json

import pytest

if importlib.util.find_spec("torch") is None:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture
def records(tmp_path, monkeypatch):
    """Runs the test on the CPU in an empty folder, and reads back the records written there."""
    folder = tmp_path / "run"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("KERNELS_BENCHMARK_DEVICE", "cpu")

    def read():
        lines = [line for path in folder.glob("*.jsonl") for line in path.read_text().splitlines()]
        return [json.loads(line) for line in lines]

    return read


@pytest.fixture
def native_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "native cache"))
    return tmp_path / "native cache" / "kernels-benchmark-tools"
