"""Places in order of cost."""

from collections.abc import Sequence

import msgspec

from site_builder.analysis.estimates import Estimate


class Rank(msgspec.Struct, frozen=True):
    place: int
    of: int
    tied: bool = False


def ranks(costs: Sequence[Estimate]) -> list[Rank]:
    """The lowest is first. Overlapping intervals share a rank, and so does a chain of them."""
    ties: list[list[int]] = []
    highest = 0.0
    for index in sorted(range(len(costs)), key=lambda index: costs[index].low):
        if costs[index].low > highest:
            ties.append([])
        ties[-1].append(index)
        highest = max(highest, costs[index].high)
    found: dict[int, Rank] = {}
    for tie in ties:
        found |= dict.fromkeys(tie, Rank(len(found) + 1, len(costs), tied=len(tie) > 1))
    return [found[index] for index in range(len(costs))]
