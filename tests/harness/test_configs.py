"""`configs=`: each is checked and tried, and the winner is measured afresh."""

import pytest

from kernels_benchmark_tools import sweep, tuning
from tests.harness.support import assert_wrong, message, operation, softmax

BLOCKS = [{"block": size} for size in (1, 2, 3)]


def statuses(record):
    return [trial["status"] for trial in record["configs"]]


def test_each_workload_gets_its_own_quickest(bench, clock):
    def kernel(x, *, block):
        return clock.taking(1 + abs(block - len(x)) / 20)(x)

    op = operation(workloads=sweep(rows=[1, 3], cols=64))
    first, second = bench(op, kernel, configs=BLOCKS, every=True)
    assert (first["config"], second["config"]) == ({"block": 1}, {"block": 3})
    assert [t["trial_ms"] for t in first["configs"]] == pytest.approx([1, 1.05, 1.1], rel=1e-3)


def test_luck_in_the_trial_does_not_reach_the_result(bench, clock, monkeypatch):
    lucky, take_turns = {2}, tuning._take_turns
    monkeypatch.setattr(
        tuning, "_take_turns", lambda *arguments: take_turns(*arguments) or lucky.clear()
    )

    def kernel(x, block):
        return clock.taking(1 if block in lucky else 2)(x)

    record = bench(operation(), kernel, configs=BLOCKS, warmup=10)
    assert record["config"] == {"block": 2}
    assert record["configs"][1]["trial_ms"] == pytest.approx(1, rel=1e-3)
    assert record["lat_ms"]["p50"] == pytest.approx(2, rel=1e-3)


def test_configurations_that_fail_are_listed_and_never_win(bench, clock):
    def kernel(x, block):
        if block == 1:
            raise RuntimeError("too much shared memory")
        return clock.taking(block)(x.mul_(2) if block == 2 else x)

    record = bench(operation(), kernel, configs=BLOCKS)
    assert (record["ok"], record["config"]) == (True, {"block": 3})
    assert statuses(record) == ["error", "wrong", "passed"]
    assert record["configs"][0]["err"]["msg"] == "too much shared memory"
    assert "block=2 gave a wrong result" in message(record, "config_failed")


def test_one_that_changes_its_input_does_not_spoil_the_others(bench, clock):
    record = bench(
        operation(), lambda x, block: softmax(x.mul_(2) if block == 3 else x), configs=BLOCKS
    )
    assert (record["ok"], statuses(record)) == (True, ["passed", "passed", "wrong"])


def test_a_winner_that_fails_the_full_check_gives_way_to_the_next(bench, clock):
    first = {}

    def kernel(x, block):
        return clock.taking(block)(first.setdefault("x", x.clone()) if block == 1 else x)

    record = bench(operation(), kernel, configs=BLOCKS)
    assert (record["config"], statuses(record)) == ({"block": 2}, ["wrong", "passed", "passed"])


def test_if_none_is_right_the_row_is_wrong_with_its_evidence(bench):
    record = bench(operation(), lambda x, block: softmax(x) * (2 / (block - 1) + 1), configs=BLOCKS)
    assert_wrong(record, "output is off by")
    assert (statuses(record), bool(record["corr"]["worst"])) == (["error", "wrong", "wrong"], True)


def test_one_that_was_wrong_once_does_not_pass_on_a_second_try(bench):
    faults = [1]
    kernel = lambda x, block: softmax(x) + (faults.pop() if faults else 0)  # noqa: E731
    assert_wrong(bench(operation(), kernel, configs=BLOCKS[:1]), "in its trial, output is off")


def test_each_pass_chooses_among_those_with_right_gradients(bench, clock):
    def kernel(x, block):
        return clock.taking(block)(x.detach() if block == 1 else x)

    records = bench(operation(), kernel, configs=BLOCKS, passes=("forward", "full"), every=True)
    assert [record["config"] for record in records] == BLOCKS[:2]


@pytest.mark.parametrize(
    ("configs", "text"),
    [
        ([], "must be a list of dicts"),
        ({"block": [1, 2]}, "must be a list of dicts"),
        ([64, 128], "must be a list of dicts"),
        ([{1: 2}], "must be a list of dicts"),
        ([{"block": 1}, {"block": 1}], "twice"),
        ([{"blok": 1}], "impl_func does not take: .*'blok'"),
    ],
)
def test_unusable_configs_are_named(bench, configs, text):
    with pytest.raises(ValueError, match=f"configs.*{text}"):
        bench(operation(), lambda x, block=1: x, configs=configs)
