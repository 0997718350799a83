"""Savings in a model, in words and as a table."""

from collections.abc import Sequence

from site_builder.analysis.savings import Saving
from site_builder.report import grids, numbers
from site_builder.report.grids import Grid, Heading, Value, words
from site_builder.report.wording import VERDICT_TONES


def signed(ms: float) -> str:
    return f"{'−' * (ms < 0)}{numbers.duration(abs(ms))}"


def signed_share(share: float) -> str:
    return f"{share:.1%}".replace("-", "−")


def saving_text(saving: Saving) -> str:
    """What follows the implementation's name in a sentence."""
    share, ms = saving.share, saving.saved_ms
    step = f"a {numbers.duration(saving.step_ms.value)} {saving.steps.scenario} step"
    amount = f"{numbers.duration(abs(ms.value))} ({signed_share(abs(share.value))})"
    least, most = map(signed_share, sorted([abs(share.low), abs(share.high)]))
    if share.verdict == "faster":
        return f"saves {amount} of {step} (95% interval {least} to {most})"
    if share.verdict == "slower":
        return f"adds {amount} to {step} (95% interval {least} to {most})"
    if share.verdict == "same":
        return f"makes no difference to {step}"
    if saving.match and not saving.disturbed:
        return f"makes no clear difference to {step}"
    doubt = "other work disturbed it" if saving.disturbed else "no match has timed it"
    return f"has no verdict on {step}, as {doubt}"


def _prediction(saving: Saving) -> Value:
    ms = saving.predicted_ms
    reach = numbers.duration(max(ms.high - ms.value, ms.value - ms.low))
    note = "disturbed" if saving.steps.disturbed else ""
    return Value(f"{signed(ms.value)} ± {reach}", ms.value, note=note)


def _verdict(saving: Saving) -> Value:
    verdict = saving.share.verdict
    note = "disturbed" if saving.disturbed else "" if saving.match else "not in a match"
    return Value(verdict, tone=VERDICT_TONES.get(verdict, "muted"), note=note, match=saving.match)


HEADINGS = [
    Heading("Saved", hint="How much shorter a whole step is with this kernel in the model"),
    Heading("Share", hint="Of the unchanged model’s step"),
    Heading("95% interval"),
    words("Verdict"),
    Heading(
        "Predicted",
        hint="How much less time the step spent inside the layer, in its run, with the reach of "
        "the 95% interval",
    ),
    Heading("Calls", hint="How often each step ran the kernel, as counted in every step"),
    Heading(
        "Output error",
        hint="Relative, of the model’s output, against that with this layer in a higher precision. "
        "In brackets, the unchanged model’s",
    ),
]


def saving_values(saving: Saving) -> list[Value]:
    """Other work can fake any saving, so a disturbed one shows only its interval."""
    ms, share = saving.saved_ms, saving.share
    tone = "muted" if share.verdict == "inconclusive" else "strong"
    return [
        Value() if saving.disturbed else Value(signed(ms.value), ms.value, tone),
        Value() if saving.disturbed else Value(signed_share(share.value), share.value, tone),
        Value(f"{signed(ms.low)} to {signed(ms.high)}", ms.low, "muted"),
        _verdict(saving),
        _prediction(saving),
        grids.whole(saving.steps.calls),
        _errors(saving.steps.error, saving.steps.baseline_error),
    ]


def _errors(error: float | None, unchanged: float | None) -> Value:
    if error is None:
        return Value()
    ours, theirs = (f"{each:.1e}" if each else "0" for each in (error, unchanged))
    return Value(ours if unchanged is None else f"{ours} ({theirs})", error, "muted")


def savings_grid(savings: Sequence[Saving]) -> Grid:
    rows = [
        [
            grids.text(each.steps.scenario, "name"),
            grids.time(each.step_ms.value),
            *saving_values(each),
        ]
        for each in savings
    ]
    step = Heading("Step", hint="A whole step of the unchanged model")
    return Grid([words("Scenario"), step, *HEADINGS], rows)
