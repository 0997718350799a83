"""FlashInfer-Bench's definitions, workloads and solutions."""

import json
import subprocess

import pytest

from kernels_benchmark_tools import flashinfer_operation, flashinfer_solution
from tests import flashinfer_files as files
from tests.flashinfer_files import FILLING, RETURNING, definition, solution, workload
from tests.harness.support import assert_wrong

WORKLOADS = "workloads/gather.jsonl"


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    files.write_data_set(tmp_path / "data")
    return tmp_path / "data"


@pytest.fixture
def play(bench, data):
    """Each call gives the records of one solution."""

    def play(document, **options):
        (data / "solution.json").write_text(json.dumps(document))
        op = flashinfer_operation(data / "definition.json", data / WORKLOADS)
        return bench(op, flashinfer_solution(data / "solution.json"), every=True, **options)[-2:]

    return play


@pytest.mark.parametrize(
    "document",
    [
        solution(RETURNING, destination_passing_style=False),
        solution(FILLING, destination_passing_style=True),
        solution(FILLING),
        solution(RETURNING),
        solution(
            RETURNING.replace("y.bfloat16(), y.sum(1)", "{'total': y.sum(1), 'y': y.bfloat16()}"),
            entry_point="run",
            language="Python",
        ),
        solution("from parts.work import run", {"parts/work.py": FILLING}),
        solution("from .work import run", {"work.py": RETURNING}),
    ],
)
def test_a_solution_passes_in_either_calling_style(play, document):
    small, large = play(document)
    assert [(record["status"], record["err"]) for record in (small, large)] == [
        ("passed", None)
    ] * 2
    axes = {"rows": 9, "hidden": 64, "scale": 0.3, "dtype": "bfloat16", "device": "cpu", "seed": 0}
    assert large["wl"] == {"name": "rows=9 (00000009)", **axes}
    assert [each["name"] for each in large["signature"]["inputs"]] == ["x", "order", "scale"]
    assert large["speedup"]


@pytest.mark.parametrize(
    "code",
    [
        RETURNING.replace(".index_select(0, order)", ""),
        RETURNING.replace("scale *", "0.31 *"),
        FILLING.replace("y.copy_(wide)", "y[1:] = wide[1:]"),
    ],
)
def test_a_wrong_solution_is_refused(play, code):
    for record in play(solution(code)):
        assert_wrong(record, "output[")


def test_two_solutions_keep_their_own_modules_and_digests(play):
    right, _ = play(solution("from work import run", {"work.py": RETURNING}))
    wrong, _ = play(solution("from work import run", {"work.py": RETURNING.replace("1)", "0)")}))
    assert (right["status"], wrong["status"]) == ("passed", "wrong")
    assert right["impl_digest"] != wrong["impl_digest"]


def test_the_operations_digest_follows_the_reference_alone(play, data):
    def digest_with(reference):
        (data / "definition.json").write_text(json.dumps(definition(reference=reference)))
        return play(solution())[0]["op_digest"]

    first = digest_with(files.REFERENCE)
    (data / WORKLOADS).write_text(
        json.dumps(workload(5)) + "\n" + json.dumps(workload(9, uuid="a"))
    )
    assert digest_with(f"# A comment\n{files.REFERENCE}") == first
    assert digest_with(files.REFERENCE.replace("-1", "1")) != first
    assert first == "sha256:b817bb8a4d7234f64305b4d79f558e568e04d851c3cfc97cc6909828b36dc8fa"


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"language": "triton"}, "by_index_select is written in triton, and needs a card."),
        (
            {"target_hardware": ["B200"]},
            "by_index_select needs a card: its target_hardware is B200.",
        ),
    ],
)
def test_a_solution_that_needs_a_card_is_skipped_unread(play, spec, reason):
    found = play(solution("import a_package_for_cards", **spec))
    assert [(record["status"], record["err"]["msg"]) for record in found] == [
        ("skipped", reason)
    ] * 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_read_alike(play, data, encoding):
    for name in ("definition.json", WORKLOADS):
        text = (data / name).read_text()
        (data / name).write_text(f"{text}\n\n", encoding=encoding, newline="\r\n")
    assert [record["status"] for record in play(solution())] == ["passed"] * 2


@pytest.mark.parametrize(
    ("ids", "names"),
    [
        (("workload-1", "workload-2"), ["rows=5 (workload-1)", "rows=5 (workload-2)"]),
        (("copied", "copied"), ["rows=5 (copied)", "rows=5 (copied) #2"]),
    ],
)
def test_workloads_with_equal_axes_all_run(play, data, ids, names):
    first, second = (workload(5, uuid=uuid) for uuid in ids)
    first["workload"]["inputs"]["scale"]["value"] = 2.0
    (data / WORKLOADS).write_text("\n".join(map(json.dumps, [first, second, first])))
    found = play(solution(RETURNING.replace("scale *", "0.3 *")))
    assert [(r["wl"]["name"], r["status"]) for r in found] == [
        (names[0], "wrong"),
        (names[1], "passed"),
    ]


UNPACK = """
import torch

def run(x):
    assert x.dtype == torch.float4_e2m1fn_x2
    codes = torch.stack([x.view(torch.uint8) & 15, x.view(torch.uint8) >> 4]).long()
    values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * (1 - 2 * (codes >> 3))
    return values[0] - values[1]
"""
SWAP = """
import torch

def run(x):
    return (x.view(torch.uint8) << 4 | x.view(torch.uint8) >> 4).view(x.dtype)
"""


@pytest.mark.parametrize(
    ("code", "dtype", "fault"),
    [(UNPACK, "float32", ("& 15", "& 7")), (SWAP, "float4_e2m1", (">> 4", ">> 5"))],
    ids=["input", "output"],
)
def test_float4_is_packed_two_to_a_byte(play, data, code, dtype, fault):
    forms = {
        "inputs": {"x": {"shape": ["rows", "hidden"], "dtype": "float4_e2m1"}},
        "outputs": {"y": {"shape": ["rows", "hidden"], "dtype": dtype}},
    }
    (data / "definition.json").write_text(json.dumps(definition(reference=code, **forms)))
    lines = (json.dumps(workload(rows, inputs={"x": {"type": "random"}})) for rows in (5, 9))
    (data / WORKLOADS).write_text("\n".join(lines))
    assert [(r["status"], r["err"]) for r in play(solution(code))] == [("passed", None)] * 2
    assert [r["status"] for r in play(solution(code.replace(*fault)))] == ["wrong"] * 2


def test_a_solution_for_cuda_is_linked_with_the_driver_and_cublas(data, tmp_path, monkeypatch):
    """The two libraries are stand-ins with one function each."""
    pytest.importorskip("tvm_ffi")
    (tmp_path / "lib64").mkdir()
    for name, answer in (("cuda", 40), ("cublas", 2)):
        library = tmp_path / f"lib64/lib{name}.so"
        code = f"int {name}_answer(void) {{ return {answer}; }}".encode()
        subprocess.run(["gcc", "-shared", "-xc", "-", "-o", library], input=code, check=True)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("TVM_FFI_CACHE_DIR", str(tmp_path / "built"))
    code = """
        #include <tvm/ffi/c_api.h>
        extern "C" int cuda_answer(), cublas_answer();
        extern "C" int __tvm_ffi_run(void*, const TVMFFIAny*, int32_t, TVMFFIAny* result) {
          result->type_index = kTVMFFIInt;
          result->v_int64 = cuda_answer() + cublas_answer();
          return 0;
        }
    """
    spec = {"language": "cpp", "target_hardware": ["cuda"], "entry_point": "a.cpp::run"}
    (data / "solution.json").write_text(json.dumps(solution("", {"a.cpp": code}, **spec)))
    assert flashinfer_solution(data / "solution.json")() == 42


def test_another_dtype_is_refused(play):
    assert "fixes the dtypes of its inputs" in play(solution(), dtype="float32")[0]["err"]["msg"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "is missing. Download it"), (b"version https://git-lfs", "git lfs pull")],
)
def test_a_lost_tensor_file_is_named(play, data, content, message):
    blob = data / "blob/order.safetensors"
    blob.write_bytes(content) if content else blob.unlink()
    error = play(solution())[1]["err"]["msg"]
    assert "gather.jsonl:2: `workload.inputs.order`" in error and message in error


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("definition.json", '{\n"name": ', "definition.json:2: it is cut short"),
        ("definition.json", [], "definition.json: its content must be an object"),
        (
            "definition.json",
            definition(axes={}),
            "`inputs.x.shape[0]` is 'rows', which is not among",
        ),
        ("definition.json", definition(reference="def run(:"), "`reference` is not Python"),
        ("definition.json", definition(reference="x = 1"), "does not define a function named run"),
        ("definition.json", definition(name="other"), "gather.jsonl has no workload of other"),
        (WORKLOADS, workload(5, axes={}), "gather.jsonl:1: `workload.axes.rows` is missing"),
        (WORKLOADS, workload(5, axes={"rows": "5"}), "must be a whole number"),
        (WORKLOADS, workload(5, inputs={"z": {}}), "`workload.inputs.z` is no input of gather_h64"),
        ("solution.json", solution(more={"../x.py": ""}), "`sources[1].path` is '../x.py'"),
        ("solution.json", solution(entry_point="a.py::f"), "names a.py, which is not among"),
        ("solution.json", solution(language="go"), "solution.json: `spec.language` must be one of"),
    ],
)
def test_a_malformed_file_is_named_with_its_place(data, name, content, message):
    (data / name).write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(ValueError) as refusal:
        flashinfer_operation(data / "definition.json", data / WORKLOADS)
        flashinfer_solution(data / "solution.json")
    assert message in str(refusal.value)
