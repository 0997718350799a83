"""Options that several commands share."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from site_builder.commands.build import BuildOptions
from site_builder.errors import suggest
from site_builder.model.job import HARNESS, RunOptions
from site_builder.model.page import DEVICES
from site_builder.model.requirements import name_of
from site_builder.settings import Percent, Project, load_project

Command = Callable[..., None]
_FOLDER = click.Path(path_type=Path, file_okay=False)


def _folder_option(*names: str, purpose: str) -> Callable[[Command], Command]:
    folder = names[-1].removeprefix("--")
    help_text = f"{purpose}  [default: {folder}]"
    return click.option(*names, f"{folder}_folder", type=_FOLDER, metavar="DIR", help=help_text)


def project_options_without_output(command: Command) -> Command:
    """Adds --cells and --results, and passes `project`."""

    @_folder_option("--cells", purpose="The folder of pages.")
    @_folder_option("--results", purpose="The store of runs and matches.")
    @functools.wraps(command)
    def with_project(
        cells_folder: Path | None,
        results_folder: Path | None,
        output_folder: Path | None = None,
        threshold: float | None = None,
        **rest: Any,
    ) -> None:
        project = load_project(cells_folder, results_folder, output_folder)
        if threshold is not None:
            project = replace(project, settings=replace(project.settings, threshold=threshold))
        command(project=project, **rest)

    return with_project


def project_options(command: Command) -> Command:
    """Adds --cells, --results and --output, and passes `project`."""
    add_output = _folder_option("-o", "--output", purpose="Where the site is written.")
    return add_output(project_options_without_output(command))


def _check_percent(_: click.Context, __: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    try:
        percent: float = msgspec.convert(float(value.removesuffix("%")), Percent)
    except ValueError:
        message = f"`{value}` is not a percentage from 0 to 1000. Write it like 5 or 2.5."
        raise click.BadParameter(message) from None
    return percent


def _check_device(_: click.Context, __: click.Parameter, value: str | None) -> str:
    device = (value or "").lower()
    if device and not re.fullmatch(rf"(?:{'|'.join(DEVICES)})(?::\d+)?", device):
        # The nearest name to `gpu` is `xpu`, which is seldom the one meant.
        remedy = suggest("" if device.startswith("gpu") else device, DEVICES)
        raise click.BadParameter(f"Unknown device `{value}`. {remedy}")
    return device


def _check_overrides(_: object, __: object, values: tuple[str, ...]) -> tuple[str, ...]:
    from site_builder.pages.header import is_requirement

    for value in values:
        if not is_requirement(value):
            raise click.BadParameter(
                f"`{value}` is not a requirement. Write it like torch==2.13.0, "
                "or 'name @ ./folder' for a local package."
            )
        if name_of(value) == HARNESS:
            remedy = f"Name the source of `{value}` in the cell's [tool.uv.sources]."
            raise click.BadParameter(remedy)
    return tuple(sorted({value.strip() for value in values}))


def run_options(command: Command) -> Command:
    """Adds the choices that can change a result, and passes them as `run`."""

    @click.option(
        "--device", metavar="D", callback=_check_device, help="cpu, cuda, cuda:1, rocm, xpu or mps."
    )
    @click.option(
        "--override",
        "overrides",
        metavar="REQUIREMENT",
        multiple=True,
        callback=_check_overrides,
        help="Replace a dependency in every cell. May be repeated.",
    )
    @click.option(
        "--torch-backend",
        metavar="B",
        default="",
        help="uv's torch back end, such as auto, cpu or cu126.",
    )
    @click.option("--system-env", is_flag=True, help="Run cells in the Python on PATH.")
    @functools.wraps(command)
    def with_run(
        device: str, overrides: tuple[str, ...], torch_backend: str, system_env: bool, **rest: Any
    ) -> None:
        if system_env and (overrides or torch_backend or rest.get("upgrade")):
            raise click.UsageError(
                "--system-env installs nothing, so --override, --torch-backend and --upgrade "
                "cannot apply. Leave one of them out."
            )
        if torch_backend and not re.fullmatch(r"auto|cpu|xpu|cu\d+|rocm[\d.]+", torch_backend):
            raise click.UsageError(
                f"Unknown --torch-backend `{torch_backend}`. "
                "Write it like auto, cpu, cu126, cu130 or xpu."
            )
        workloads = tuple(sorted(set(rest.pop("workloads", ()))))
        command(run=RunOptions(overrides, device, torch_backend, system_env, workloads), **rest)

    return with_run


pages_argument = click.argument("pages", nargs=-1, metavar="[PAGE]...")
workload_option = click.option(
    "--workload",
    "workloads",
    metavar="NAME",
    multiple=True,
    help="Measure only this workload. May be repeated.",
)
"""For a command that has `run_options` too."""
threshold_option = click.option(
    "--threshold",
    metavar="PERCENT",
    callback=_check_percent,
    help="The least change that counts.  [default: the setting, or 2]",
)
"""It replaces the setting of the `project` that is passed."""
rounds_option = click.option(
    "--rounds",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Run each benchmark until it has N current runs.",
)
ray_option = click.option(
    "--ray", metavar="ADDRESS", default="", help="Use the nodes of a Ray cluster."
)
via_option = click.option(
    "--via",
    metavar="COMMAND",
    multiple=True,
    help="Measure on the machine that `COMMAND sh` reaches, such as 'ssh gpu1'. May be repeated.",
)


output_option = click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, file_okay=False, resolve_path=True),
    metavar="DIR",
    help="Also write the pages of what was measured, as a site.",
)


def build_options(project: Project, via: tuple[str, ...], **choices: Any) -> BuildOptions:
    """The commands of --via replace the setting's. An empty one leaves this machine."""
    if choices.get("ray") and any(via):
        raise click.UsageError("--via and --ray each say where to measure. Leave one out.")
    usual = () if choices.get("ray") or choices.get("no_run") else project.settings.via
    return BuildOptions(via=tuple(filter(None, map(str.strip, via or usual))), **choices)
