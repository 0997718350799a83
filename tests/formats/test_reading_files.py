"""Detection, idempotence, and files that are taken whole or not at all."""

import copy
import json
import os
import random

import pytest

from site_builder import limits
from tests.formats.samples import EAGER, FILES, kernelbench, kernels_report, legacy, trace

SAVED = {
    "bom and crlf": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_taken_once_whatever_its_name_and_encoding(desk, name):
    desk.take(name, FILES[name])
    stored, text = desk.files(), (desk.root / name).read_text()
    for how, save in SAVED.items():
        assert " 0 new runs" in desk.take(f"elsewhere/{how} é.txt", save(text))
    assert desk.files() == stored


def test_an_array_of_records_is_read_like_lines(desk):
    desk.take("relu.jsonl", [legacy(), legacy("b")])
    assert " 0 new runs" in desk.take("relu.json", json.dumps([legacy(), legacy("b")], indent=2))


def changed(value, path, new):
    value = copy.deepcopy(value)
    holder = value
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = new
    return value


SORT = ("level1", "10_Sort.py")
GOOD = json.dumps(legacy()) + "\n"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (changed(kernelbench(), (*SORT, "mean"), "fast"), ["level1.10_Sort.py", "`mean`"]),
        (changed(kernelbench(), (*SORT, "mean"), 99), ["10_Sort.py", "between `min` and `max`"]),
        (changed(kernelbench(), (*SORT, "std"), float("nan")), ["10_Sort.py", "`std`"]),
        (changed(kernelbench(), (*SORT, "num_trials"), 0), ["10_Sort.py", "`num_trials`"]),
        (changed(kernels_report(), ("results", 1, "timingResults"), {}), ["results[1]", "mean_ms"]),
        ([trace(), changed(trace(), ("evaluation", "performance"), None)], [":2:", "performance"]),
        ([trace(), changed(trace(), ("evaluation", "timestamp"), "noon")], [":2:", "'noon'"]),
        ([trace(), legacy()], [":2:", "`definition`"]),
        ([legacy(), legacy(p50=-1)], [":2:", "above zero"]),
        ([legacy(), legacy() | {"ok": "yes"}], [":2:", "`ok`"]),
        ([legacy() | {"schema": "kernels-benchmark/2"}], ["Upgrade site-builder"]),
        (GOOD + GOOD[:-30] + "\n" + GOOD, [":2:", "cut short"]),
        (GOOD + "\n" + GOOD[:50], [":3:", "cut short"]),
        ('{"level1": {}, "level1": {}}', ["'level1' appears twice"]),
        ({"level1": {}}, ["no results"]),
        ({"name": "a package"}, ["no results in a known format", "KernelBench"]),
        ("", ["no results"]),
        ("[" * 100_000, ["nested too deeply"]),
        (b"\x89PNG\xff", ["UTF-8"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_refused_whole_and_its_record_is_named(desk, content, words):
    message = desk.refusal(desk.write("bad.json", content))
    assert all(word in message for word in ["bad.json", *words]), message


def test_one_bad_file_does_not_stop_the_others(desk):
    good, bad = desk.write(EAGER, kernelbench()), desk.write("bad.jsonl", [legacy(p50=0)])
    said = desk.run("import", "absent.json", bad, good, status=1)
    assert "absent.json: There is no such file" in said.stderr
    assert {run.origin.format for run in desk.runs()} == {"kernelbench"}


def test_a_folder_is_searched_and_what_is_passed_over_is_said(desk):
    for name, content in FILES.items():
        desk.write(f"in/deep/{name}", content)
    desk.write("in/package.json", {"name": "x"})
    assert "Passed over 1 file" in desk.run("import", "in").stderr
    assert len({run.origin.format for run in desk.runs()}) == len(FILES)
    (desk.root / "empty").mkdir()
    assert "holds no results" in desk.refusal("empty")


def test_a_file_over_the_limit_and_a_pipe_are_refused(desk, monkeypatch):
    os.mkfifo(desk.root / "pipe.json")
    assert "pipe.json" in desk.refusal("pipe.json")
    monkeypatch.setattr(limits, "RECORD_FILE_BYTES", 100)
    assert "over the limit" in desk.refusal(desk.write(EAGER, kernelbench()))


def test_a_name_in_a_message_cannot_steer_the_terminal(desk):
    assert "\a" not in desk.refusal(desk.write("bad.json", {"level1": {"\a": 1}}))


ODD = [None, True, -1, 0, 1e308, 10**400, "", " ", "\ud800", "../x", "é" * 300, [], {}, [[1]], "\0"]


def paths(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths(value[key], (*path, key))


@pytest.mark.parametrize("name", FILES)
def test_any_odd_value_is_refused_or_stored_soundly(desk, name):
    dice, places = random.Random(name), list(paths(FILES[name]))
    statuses = set()
    for _ in range(60):
        desk.write(name, changed(FILES[name], dice.choice(places), dice.choice(ODD)))
        statuses.add(desk.run("import", name, status=None).exit_code)
    assert statuses == {0, 1}
    assert all(run.page.startswith("imported/") for run in desk.runs())
    assert all(desk.export(kind) for kind in ("kernelindex", "jsonl", "csv"))
