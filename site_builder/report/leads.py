"""By how much the fastest leads and how surely, in words."""

from site_builder.analysis.entries import Entry
from site_builder.analysis.leads import Lead, lead_of
from site_builder.analysis.rankings import Ranking
from site_builder.report import numbers
from site_builder.report.wording import joined, listed
from site_builder.support.text import count


def name_of(entry: Entry) -> str:
    return "the baseline" if entry.is_baseline else entry.label


def certainty(lead: Lead) -> str:
    words = {"slower": "a clear lead", "same": "the same speed"}
    return words.get(lead.comparison.verdict, "too close to call")


def margin_text(ranking: Ranking) -> str:
    """It follows the sentence that names the winner."""
    lead = lead_of(ranking)
    if lead is None:
        return ""
    first, ratio = lead.first, lead.comparison.ratio
    subject = "The baseline" if first.is_baseline else first.label
    text = (
        f"{subject if lead.tied else 'It'} is {numbers.ratio(ratio.value)} as fast as the next, "
        f"{name_of(lead.second)} (95% interval {numbers.ratio_range(ratio.low, ratio.high)}): "
        f"{certainty(lead)}."
    )
    return joined(" ", text, _exceptions(ranking, lead))


def _exceptions(ranking: Ranking, overall: Lead) -> str:
    leads = [lead for column in ranking.columns if (lead := lead_of(ranking, column))]
    if overall.tied or len(leads) < 2:
        return ""
    others = [lead for lead in leads if overall.first.label not in _ahead(lead)]
    if others:
        names = listed(list(dict.fromkeys(name_of(lead.first) for lead in others)))
        return f"On {len(others)} of the {len(leads)} workloads another is faster: {names}."
    if ties := [lead for lead in leads if lead.tied]:
        level = (entry for lead in ties for entry in (lead.first, *lead.tied))
        rivals = dict.fromkeys(name_of(e) for e in level if e.label != overall.first.label)
        workloads = count(len(ties), "workload")
        return f"It ties with {listed(list(rivals))} on {workloads}, and loses on none."
    return "It leads on every workload."


def _ahead(lead: Lead) -> set[str]:
    return {entry.label for entry in (lead.first, *lead.tied)}
