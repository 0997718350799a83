"""A history by version: from each of an implementation's jobs to the next."""

import itertools
from collections.abc import Iterator

import msgspec

from site_builder.analysis.comparison import Comparison
from site_builder.analysis.history import Point, Series
from site_builder.model.run import Run, RunSummary


class Step(msgspec.Struct, frozen=True):
    before: Run
    point: Point
    """The first of the new version."""
    comparison: Comparison | None
    """Where the two met in a match."""

    @property
    def after(self) -> Run:
        """The run that the comparison is of."""
        return self.comparison.after.run if self.comparison else self.point.run

    def spans(self, run: RunSummary) -> bool:
        """Whether that run, of the same cell, came between its two ends."""
        first, last = self.before, self.point.run
        return first.started < run.started < last.started and run.place == last.place


def steps_of(series: Series) -> Iterator[Step]:
    """Oldest first. Rounds and reruns of one version make no step."""
    own = (point for point in series.points if point.run.job)
    versions = [list(points) for _, points in itertools.groupby(own, _version)]
    for old, new in itertools.pairwise(versions):
        comparison = next((point.step for point in reversed(new) if point.step), None)
        yield Step(comparison.before.run if comparison else old[-1].run, new[0], comparison)


def _version(point: Point) -> object:
    assert point.run.job
    return point.run.job.digest, point.run.packages
