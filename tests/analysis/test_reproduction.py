import msgspec
import pytest

from site_builder.analysis.matches import Matches
from site_builder.analysis.reproduction import agreement
from site_builder.analysis.site import analyse
from site_builder.model.job import File
from site_builder.report.reproduction import agreement_text
from site_builder.report.wording import change_text, gap_text
from tests.factories import CPU, GPU, IMPORTED, minimal, record

OTHER_CPU = msgspec.structs.replace(CPU, cpu="Other CPU")


def repeated(results, rows, original=None, at=CPU, **options):
    first = results.add("op/a", original or [record(), record(workload="large")], machine=at)
    second = results.add("op/a", rows, reproduces=first.id, **options)
    return agreement(first, second, results.records(), Matches())


def both(**changes):
    return [record(), record(workload="large", **changes)]


def evidence(results, **options):
    return analyse(results.site(), results.records(), **options).evidence[results.runs[0].id]


def gaps(found):
    return tuple(map(gap_text, found.gaps))


def test_a_repeat_within_noise_agrees_and_makes_the_run_replicated(results):
    found = repeated(results, both(p50=1.2, baseline=1.22), packages={"torch": "2.13.1"})
    assert (found.verdict, evidence(results).level) == ("agrees", "replicated")
    text = agreement_text(found)
    assert "1.00 ms (1.00×)  1.20 ms (1.02×)" in text
    assert "torch: 2.13.0 → 2.13.1" in text
    assert "speedup +1.7%" in text
    widest = max(row.comparison.noise for row in found.rows) - 1
    assert text.endswith(f"A difference of up to {widest:.0%} could go unseen.")


@pytest.mark.parametrize(
    ("rows", "options", "verdict"),
    [
        (both(p50=1.2), {}, "disagrees"),
        (both(p50=0.8), {}, "disagrees"),
        (both(p50=5.0, baseline=5.0), {}, "disagrees"),
        (both(status="wrong"), {}, "disagrees"),
        (both(status="error"), {}, "disagrees"),
        (both(status="wrong"), {"machine": OTHER_CPU}, "disagrees"),
        ([record()], {}, "disagrees"),
        ([], {}, "disagrees"),
        (both(), {"outcome": "failed"}, "disagrees"),
        (both(spread=0.5), {}, "inconclusive"),
        ([], {"outcome": "skipped"}, "not comparable"),
        (both(), {"code": "other = 1"}, "not comparable"),
        (both(), {"inputs": {"k.h": b""}}, "not comparable"),
        (both(), {"machine": OTHER_CPU}, "not comparable"),
        (both(status="error"), {"machine": OTHER_CPU}, "not comparable"),
        (both(op_digest="sha256:ab"), {}, "not comparable"),
        (both(env={"threads": 1}), {}, "not comparable"),
    ],
)
def test_anything_less_leaves_the_run_reproducible(results, rows, options, verdict):
    assert repeated(results, rows, **options).verdict == verdict
    found = evidence(results)
    assert (found.level, [each.verdict for each in found.repeats]) == ("reproducible", [verdict])


@pytest.mark.parametrize(("card", "verdict"), [("A", "agrees"), ("B", "not comparable")])
def test_the_card_must_match_but_its_host_need_not(results, card, verdict):
    host = msgspec.structs.replace(GPU, cpu="Other CPU")
    rows = [record(gpu=card, env={"threads": 64})]
    found = repeated(results, rows, [record(gpu="A")], at=GPU, machine=host)
    assert found.verdict == verdict
    assert [change_text(change) for change in found.differences] == ["CPU: Example CPU → Other CPU"]


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"p50": 1.25}, "agrees"),
        ({"p50": 1.6}, "inconclusive"),
        ({"p50": 1.9}, "disagrees"),
        ({"spread": 0.9}, "inconclusive"),
    ],
)
def test_a_large_speedup_may_move_further_but_never_agrees_beyond_half(results, changes, verdict):
    original = [record(workload=f"w{n}", baseline=4.0) for n in range(9)]
    rows = [*original[1:], record(workload="w0", baseline=4.0, **changes)]
    assert repeated(results, rows, original).verdict == verdict


def test_repeating_a_wrong_result_confirms_no_time(results):
    rows = [record(status="wrong")]
    assert repeated(results, rows, rows).verdict == "inconclusive"


def test_a_run_cannot_replicate_itself(results):
    run = results.add("op/a", [record()])
    records = results.records()[run.id]
    assert not agreement(run, run, {run.id: records}, Matches()).agrees


def test_source_versions_and_samples_make_a_run_reproducible(results):
    results.add("op/a", [record()], inputs={"k.h": b"1"})
    assert evidence(results).level == "reproducible"
    lacking = evidence(results, has_input=lambda digest: False)
    assert (lacking.level, gaps(lacking)) == ("reported", ("Inputs are not in the store: k.h.",))


@pytest.mark.parametrize(
    ("row", "options", "missing"),
    [
        (minimal(), {}, "raw samples"),
        (record(), {"packages": {}}, "package versions"),
        (record(evidence="replicated"), {"origin": IMPORTED}, "source"),
    ],
)
def test_a_run_that_lacks_one_is_only_reported(results, row, options, missing):
    results.add("op/a", [row], **options)
    assert evidence(results).level == "reported"
    assert missing in gaps(evidence(results))[0]


def test_a_withheld_input_is_named(results):
    job = results.add("op/other").job
    secret = msgspec.structs.replace(job, inputs={"w.pt": File(job.code_digest, 1, private=True)})
    results.runs.clear()
    results.add("op/a", [record()], job=secret)
    assert gaps(evidence(results)) == ("Inputs are withheld: w.pt.",)


def test_a_result_is_replicated_when_any_of_its_rounds_is(results):
    repeated(results, both())
    results.add("op/a", both())
    site = results.site()
    (state,) = site.states.values()
    assert (
        analyse(site, results.records()).evidence_of(state.latest_runs[0].runs).level
        == "replicated"
    )


BUSY = [{"code": "busy_device", "message": "Other work used 1.6 of 2 cores."}]


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "agrees"),
        ({"p50": 1.2}, "inconclusive"),
        ({"p50": 2.0}, "disagrees"),
        ({"p50": 6.0, "baseline": 5.0}, "disagrees"),
    ],
)
def test_a_busy_machine_excuses_only_a_moderate_difference(results, changes, verdict):
    found = repeated(results, both(warnings=BUSY, **changes))
    assert found.verdict == verdict
    assert ("1.6 of 2 cores" in agreement_text(found)) == bool(changes)


@pytest.mark.parametrize(("device", "listed"), [("cpu", []), ("cuda", ["--device: none → cuda"])])
def test_naming_the_device_that_the_original_ran_on_is_no_difference(results, device, listed):
    assert [
        change_text(each) for each in repeated(results, both(), device=device).differences
    ] == listed


def played(results, run, pace, **options):
    """A match in which the run takes `pace` times as long as its records say."""
    return results.match(run, pace={"eager": pace}, **options)


@pytest.mark.parametrize(
    ("own_p50", "paces", "options", "verdict", "is_played"),
    [
        (0.75, (0.75, 1.0), {}, "agrees", True),
        (1.0, (0.75, 1.0), {}, "disagrees", True),
        (1.0, (0.75, 1.0), {"disturbed": ["small"]}, "inconclusive", True),
        (1.0, (0.75, 1.0), {"out": {"eager": "Crashed"}}, "inconclusive", False),
        (1.0, (0.75, 1.0), {"wall": True}, "agrees", False),
    ],
)
def test_where_both_played_it_is_the_matches_that_must_agree(
    results, own_p50, paces, options, verdict, is_played
):
    first = results.add("op/a", [record()])
    second = results.add("op/a", [record(p50=own_p50)], reproduces=first.id)
    matches = [played(results, first, paces[0]), played(results, second, paces[1], **options)]
    (found,) = evidence(results, matches=matches).repeats
    assert (found.verdict, found.is_played) == (verdict, is_played)
    assert ("(1.33×)" in agreement_text(found)) == is_played
    assert ("Only single runs" in agreement_text(found)) == (verdict == "agrees" and not is_played)
    assert ("Repeat it to be sure" in agreement_text(found)) == (verdict == "disagrees")


def test_a_disturbed_published_match_gives_the_pages_figures_and_confirms_nothing(results):
    first = results.add("op/a", [record()])
    second = results.add("op/a", [record()], reproduces=first.id)
    matches = [played(results, first, 0.75, disturbed=["small"]), played(results, second, 0.75)]
    found = agreement(first, second, results.records(), Matches(matches))
    assert found.verdict == "inconclusive"
    assert agreement_text(found).count("(1.33×)") == 2
    assert "disturbed the published match" in agreement_text(found)


def test_a_repeat_that_is_wrong_in_its_match_disagrees(results):
    first = results.add("op/a", [record()])
    second = results.add("op/a", [record()], reproduces=first.id)
    match = played(results, second, 1.0, out={"eager": ""})
    wrong = msgspec.structs.replace(match.dropouts[0], fault="wrong", reason="It is off.")
    matches = [played(results, first, 1.0), msgspec.structs.replace(match, dropouts=(wrong,))]
    (found,) = evidence(results, matches=matches).repeats
    assert found.verdict == "disagrees"
    assert "It is out of the match. It is off." in agreement_text(found)


@pytest.mark.parametrize(("torch", "is_played"), [("2.13.0", True), ("2.12.0", False)])
def test_a_match_against_a_rivals_other_baseline_is_not_compared(results, torch, is_played):
    first = results.add("op/a", [record(env={"torch": "2.13.0"})])
    rival = results.add("op/0", [record("rival", env={"torch": torch})])
    second = results.add("op/a", [record(env={"torch": "2.13.0"})], reproduces=first.id)
    shown = results.match(rival, first)
    (found,) = evidence(results, matches=[shown, played(results, second, 1.0)]).repeats
    assert found.is_played == is_played
    pruned = {run.id: results.records()[run.id] for run in (first, second)}
    assert agreement(first, second, pruned, Matches(results.matches)).is_played


@pytest.mark.parametrize(
    ("times", "gpu", "verdicts"),
    [
        ((1.0, 1.0, 1.015), "", ["agrees"] * 4),
        ((1.0, 1.0, 1.2), "", ["agrees", "agrees", "disagrees", "disagrees"]),
        ((0.99, 0.99, 1.5), "", ["agrees", "agrees", "disagrees", "disagrees"]),
        ((1.5, 1.5, 1.5), "", ["disagrees"] * 4),
        ((1.0, 1.0, 1.12), "H100", ["agrees", "agrees", "disagrees", "disagrees"]),
    ],
)
def test_two_matches_are_judged_by_their_intervals_on_every_workload(results, times, gpu, verdicts):
    def rows(p50s):
        return [record(workload=f"w{number}", p50=p50, gpu=gpu) for number, p50 in enumerate(p50s)]

    first = results.add("op/a", rows([1.0] * 3))
    second = results.add("op/a", rows(times), reproduces=first.id)
    level = evidence(results, matches=[results.match(first), results.match(second)])
    (found,) = level.repeats
    assert [row.verdict for row in found.rows] == verdicts
    assert (level.level == "replicated") == (set(verdicts) == {"agrees"})
    assert "(all workloads)" in agreement_text(found)


def test_a_verdict_never_claims_that_more_than_a_factor_of_one_and_a_half_could_go_unseen(results):
    rows = [record(baseline=4.0)]
    found = repeated(results, rows, original=rows)
    assert found.rows[0].comparison.noise > 1.5
    assert "up to 50% could go unseen" in agreement_text(found)
