"""Holds many calls on the same inputs to the one answer that has been judged."""

from .distance import distances
from .outputs import Outputs, copied


class Repeats:
    """Most answers have the same bits. Of the others, only the farthest need be judged."""

    def __init__(self) -> None:
        self.accepted: Outputs = {}
        self.count = 0
        self.are_same = True
        self._farthest: dict[str, tuple[float, Outputs]] = {}
        """For each part, the answer in which it differs most."""

    def see(self, got: Outputs) -> None:
        self.count += 1
        kept = None
        for name, distance in distances(got, self.accepted).items():
            self.are_same = False
            if distance > self._farthest.get(name, (0.0,))[0]:
                kept = kept or copied(got)
                self._farthest[name] = distance, kept

    def take_farthest(self) -> list[Outputs]:
        answers = {id(answer): answer for _, answer in self._farthest.values()}
        self._farthest = {}
        return list(answers.values())
