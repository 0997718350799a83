"""What users' programs may rely on. Add to these lists; never take from them."""

import inspect
import json

import click
import msgspec
import pytest

from site_builder.cli import main
from site_builder.model.page import CellSettings
from site_builder.settings import Settings

FOLDERS = "--cells --results -o --output"
JOB = "--device --override --torch-backend --system-env"
PLACES = f"--via --ray {JOB}"
REVISIONS = f"--via --current-cells --rerun --json --threshold --workload {JOB} --cells --results"
COMMANDS = {
    "build": f"pages --rerun --rounds --no-run --no-match --jobs --upgrade {PLACES} {FOLDERS}",
    "run": f"target --via --json --workload -o --output {JOB}",
    "status": f"pages --json --rounds {PLACES} {FOLDERS}",
    "serve": f"pages --port {JOB} {FOLDERS}",
    "init": "folder",
    "compare": f"base --page --format --json --strict --threshold {FOLDERS}",
    "diff": f"revisions pages {REVISIONS} --format --strict -o --output",
    "bisect": f"revisions page {REVISIONS}",
    "import": f"paths --credit --license {FOLDERS}",
    "export": f"--format {FOLDERS}",
    "reproduce": f"page --yes --no-match --via {JOB} --cells --results",
    "prune": f"--keep --keep-run --older-than --dry-run {FOLDERS}",
}
CHOICES = {
    "diff": "table markdown json",
    "compare": "table markdown json",
    "export": "kernelindex jsonl csv",
}
SETTINGS = {
    Settings: "title cells results output timeout published-runs keep-runs repository"
    " run-bare-fences via ray-claim threshold",
    CellSettings: "timeout devices platforms inputs outputs private needs env parallel license"
    " authors source architectures publish",
}
SIGNATURES = {
    "run_benchmark": "kernel_type impl_name impl_tags=None impl_func=None reps=None warmup=None"
    " dtype=None device=None * workloads=None mutates_inputs=False tolerance=None"
    " passes=None configs=None prepare=None framework='torch' timer='device'",
    "flashinfer_operation": "definition workloads * check=None",
    "flashinfer_solution": "path",
    "Evaluator": "reference / *inputs timeout=120.0 **options",
    "capture": "model scenarios * name=None",
    "evaluate": "kernel reference / *inputs **options",
    "assert_correct": "kernel reference / *inputs **options",
    "Operation": "name workloads make_inputs reference * baseline=None tolerance=None flops=None"
    " bytes=None optional_workloads=() check=None parameters=() constants=() backward_flops=None"
    " backward_bytes=None hard_values=<factory> calls=None",
    "sweep": "* name=None **axes",
    "load_native": "name sources * cflags=() cuda_cflags=() ldflags=() include_dirs=()",
    "kernelbench_operation": "path sizes=None * name=None check=None",
    "run_benchmark_class": "benchmark kernel impl_name impl_tags=None * name=None reps=None"
    " warmup=None device=None workloads=None mutates_inputs=False tolerance=None",
}
OPERATIONS = (
    "ACTIVATION RELU RMS_NORM LAYER_NORM ROTARY CAUSAL_CONV1D ATTENTION DEFORMABLE_DETR OPENAI_MOE"
    " ATTENTION_CAUSAL ATTENTION_VARLEN GQA_PAGED_PREFILL GEMM_LOGSUMEXP"
    " SOFTMAX LINEAR_CROSS_ENTROPY INT8_MATMUL TOPK"
)
RESULT = (
    "ok status error cause time_ms speedup verdict peak_bytes config warnings rows model"
    " workload pass_ calls to_dict"
)
RESULT_JSON = "name ok status error cause time_ms speedup verdict peak_bytes config warnings"
SAVING = "step_ms saved_ms predicted_ms calls verdict error baseline_error"


def parameters(name):
    return main.get_command(click.Context(main), name).params


def test_commands_and_their_flags():
    names = main.list_commands(click.Context(main))
    offered = {name: {flag for p in parameters(name) for flag in p.opts} for name in names}
    assert offered == {name: set(flags.split()) for name, flags in COMMANDS.items()}


@pytest.mark.parametrize("name", CHOICES)
def test_output_formats(name):
    (option,) = (parameter for parameter in parameters(name) if "--format" in parameter.opts)
    assert set(option.type.choices) == set(CHOICES[name].split())


@pytest.mark.parametrize("kind", SETTINGS)
def test_settings(kind):
    keys = {field.encode_name for field in msgspec.structs.fields(kind)}
    assert keys == set(SETTINGS[kind].split())


@pytest.mark.torch
def test_the_harness_names_and_their_arguments():
    pytest.importorskip("torch")
    import kernels_benchmark_tools as harness

    def written(function):
        signature = inspect.signature(function)
        bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        return str(inspect.Signature(bare))[1:-1].replace(",", "")

    assert set(harness.__all__) == {*SIGNATURES, "KernelTypeEnum", "Result"}
    assert {name: written(getattr(harness, name)) for name in SIGNATURES} == SIGNATURES
    assert set(harness.KernelTypeEnum.__members__) == set(OPERATIONS.split())


@pytest.mark.torch
def test_a_result_its_json_and_a_models_saving():
    torch = pytest.importorskip("torch")
    from kernels_benchmark_tools import capture, evaluate

    model, batch = torch.nn.Sequential(torch.nn.ReLU()), torch.randn(4, 8)
    relu = capture(model, {"step": lambda: model(batch)}).operation("ReLU")
    result = evaluate(lambda layer, x: x.clamp(min=0), relu, reps=6)
    assert [name for name in RESULT.split() if not hasattr(result, name)] == []
    assert [name for name in SAVING.split() if not hasattr(result.model["step"], name)] == []
    plain = json.loads(json.dumps(result.to_dict()))
    assert set(plain) >= {*RESULT_JSON.split(), "rows", "model"}
    assert set(plain["rows"][0]) >= {*RESULT_JSON.split(), "workload", "pass", "calls"}
    assert set(plain["model"]["step"]) >= set(SAVING.split())
    for figure in (plain["time_ms"], plain["speedup"], plain["model"]["step"]["saved_ms"]):
        assert set(figure) == {"value", "low", "high"}


def test_the_variables_that_a_cell_gets(site):
    site.write(
        "cells/notes.md",
        "```python id=make\nopen('made.txt', 'w')\n```\n\n"
        "```python id=read needs=make\nimport os\nprint(*os.environ)\n```\n",
    )
    site.build("--device", "cpu")
    assert set(site.file("notes").split()) >= {
        *("KERNELS_BENCHMARK_DEVICE", "SITE_BUILDER_NEEDS", "UVNOTE_INPUT_MAKE", "UVNOTE_INPUTS"),
        *("UVNOTE_FILE_NOTES", "UVNOTE_FILE_NOTES_MAKE"),
    }
