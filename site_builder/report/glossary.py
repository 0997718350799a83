"""The terms that pages explain where they appear."""

from site_builder.support.digests import digest_value, hex_of

_SHARE = (
    "Its speed, as a share of the ceiling: the most that this machine's memory or arithmetic was "
    "seen to do. A kernel that is far over the ceiling has probably skipped work.",
    "share",
)
# Each with the section of the methodology that says more.
_TERMS = {
    "p50": (
        "The median time of one call: half of the calls were quicker. Lower is better.",
        "columns",
    ),
    "Wall time": (
        "What a caller waits for one call on an idle card. Unlike the device’s own time, it "
        "includes Python and the launch. Beneath each time is its 95% interval.",
        "columns",
    ),
    "Time": (
        "The time of one call. Lower is better. Over several workloads it is their geometric "
        "mean, in which each counts alike. Where the operation says how often each occurs, it is "
        "the total of all those calls.",
        "columns",
    ),
    "Speedup": (
        "The baseline's time divided by this one's, so 2× is twice as fast. The baseline is the "
        "operation as a PyTorch user would write it.",
        "columns",
    ),
    "95% interval": (
        "The range in which the true figure probably lies: 19 of 20 such ranges hold it. The "
        "narrower it is, the surer the figure. A ratio whose range holds 1× shows no difference.",
        "intervals",
    ),
    "Lead": (
        "How many times as fast the fastest is as the next. A lead is clear when its interval "
        "lies above 1× and it is larger than the site's threshold, which is usually 2%.",
        "verdicts",
    ),
    "Rank": (
        "One plus the number of rivals that are clearly faster. Those that the match cannot tell "
        "apart are tied.",
        "ranks",
    ),
    "Tie": (
        "No contender is clearly faster than another: either they run at the same speed, or the "
        "match could not tell them apart.",
        "ranks",
    ),
    "Verdict": (
        "Faster or slower: the difference is real, and large enough to count. Same: it is surely "
        "too small to count. Inconclusive: the match could not tell.",
        "verdicts",
    ),
    "Check": (
        "Whether the output matched the reference, which is the operation's plain definition in "
        "higher precision. A wrong result gets no time.",
        "columns",
    ),
    "Evidence": (
        "How far a result can be verified. Reported: only the numbers are here. Reproducible: so "
        "is all that a rerun needs, but none has agreed yet. Replicated: a rerun has agreed.",
        "evidence",
    ),
    "Dirty": (
        "The files had changes that were not in this commit. The code shown here is what ran, so "
        "the result is no less sure.",
        "evidence",
    ),
    "Share of peak": _SHARE,
    "Of peak speed": _SHARE,
    "Pass": (
        "The forward pass computes the output. The backward pass computes the gradients, after a "
        "forward pass that is not timed. The full pass is both, as in a step of training.",
        "passes",
    ),
    "Workload": (
        "One size of input. Its name abbreviates its axes, which the operation's page spells out.",
        "columns",
    ),
}


class Glossary:
    """The terms that one page has used."""

    def __init__(self) -> None:
        self.used: dict[str, tuple[str, str, str]] = {}
        """The name, explanation and section of each, by id."""

    def use(self, name: str, hint: str = "") -> str:
        """Its id, or "" if there is nothing to explain. `hint` says what it means in this place."""
        text, section = _TERMS.get(name, ("", ""))
        text = f"{text} {hint.removesuffix('.')}.".strip() if hint else text
        if not text:
            return ""
        anchor = f"term-{hex_of(digest_value([name, text]))[:6]}"
        self.used[anchor] = name, text, section
        return anchor
