"""A rank is one plus the number of contenders that are clearly faster. Ties do not chain."""

import msgspec


class Rank(msgspec.Struct, frozen=True):
    place: int
    of: int
    tied: bool = False


def ranks(beaten_by: list[int]) -> list[Rank]:
    """From how many are clearly faster than each."""
    return [Rank(count + 1, len(beaten_by), tied=beaten_by.count(count) > 1) for count in beaten_by]
