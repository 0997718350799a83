"""A captured model's page: where each scenario's time goes, and what each kernel saves of it."""

import msgspec

from site_builder.analysis.savings import Placed, Saving, best_first, savings_of
from site_builder.model.record import LayerShare
from site_builder.render import paths
from site_builder.render.contents import Contents
from site_builder.render.drafts import PageContent
from site_builder.report import cohorts, data, savings
from site_builder.report.tables import Table
from site_builder.support.grouping import grouped

_CHARTED_LAYERS = 12


class LayerView(msgspec.Struct, frozen=True):
    name: str
    table: Table
    page: str
    """Its operation's."""
    placed: list[Placed]


class ScenarioView(msgspec.Struct, frozen=True):
    name: str
    machine: str
    step_ms: float
    shares: list[LayerShare]
    """The largest by their own time, as the newest undisturbed run found them."""
    is_disturbed: bool
    """There was no such run."""
    layers: list[LayerView]

    @property
    def id(self) -> str:
        return paths.slug(f"{self.name} {self.machine}")

    @property
    def rest(self) -> float:
        return max(1 - sum(each.own_share for each in self.shares), 0.0)


def model_page(contents: Contents, model: str) -> PageContent:
    found = []
    for table in contents.models[model]:
        ranking = table.ranking
        steps = (saving.steps for entry in ranking.entries for saving in savings_of(entry))
        for scenario, layer in dict.fromkeys((each.scenario, each.layer) for each in steps):
            page = contents.operation_pages[ranking.cohort.op]
            if placed := best_first(ranking.entries, scenario):
                place = scenario, cohorts.label_of(ranking.cohort, ranking.machine)
                found.append((place, LayerView(layer, table, page, placed)))
    views = [_scenario(*place, layers) for place, layers in grouped(found).items()]
    context = {"views": views, "headings": savings.HEADINGS}
    return PageContent("model", model, context, {"model": model, "scenarios": [*map(_data, views)]})


def _scenario(name: str, machine: str, layers: list[LayerView]) -> ScenarioView:
    placed = (each for layer in layers for each in layer.placed)
    newest = max(placed, key=lambda e: (not _is_disturbed(e.saving), e.entry.run.started)).saving
    shares = sorted(newest.steps.layers, key=lambda each: -each.own_share)[:_CHARTED_LAYERS]
    layers = sorted(layers, key=lambda layer: -layer.placed[0].saving.share.value)
    return ScenarioView(name, machine, newest.step_ms.value, shares, _is_disturbed(newest), layers)


def _is_disturbed(saving: Saving) -> bool:
    return saving.disturbed or saving.steps.disturbed or saving.steps.layers_disturbed


def _data(view: ScenarioView) -> data.Data:
    kernels = [
        {
            "layer": layer.name,
            "operation": layer.table.ranking.cohort.op,
            "impl": entry.impl,
            "page": entry.cell.page,
            "best": is_best,
            **data.saving_data(saving),
        }
        for layer in view.layers
        for entry, saving, is_best in layer.placed
    ]
    return {
        "scenario": view.name,
        "machine": view.machine,
        "layers": view.shares,
        "kernels": kernels,
    }
