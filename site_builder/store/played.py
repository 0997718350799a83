"""Reading a run's matches when they are first asked for."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable

from site_builder.model.match import Match, MatchSummary
from site_builder.store.runs import Store


def matches_by_run(store: Store, among: Iterable[MatchSummary]) -> Callable[[str], list[Match]]:
    """Given a run's id, the matches in which it played."""
    ids = defaultdict(list)
    for summary in among:
        for run_id in summary.match.runs:
            ids[run_id].append(summary.match.id)
    read = functools.cache(store.read_match)
    return lambda run_id: [read(match_id) for match_id in ids.get(run_id, ())]
