"""A small definition, its workloads and its solutions, in FlashInfer-Bench's formats."""

import json

REFERENCE = """
import torch

def run(x, order, scale):
    y = x.float()[order] * scale
    return y.to(x.dtype), y.sum(-1)
"""
RETURNING = """
def run(x, order, scale):
    y = scale * x.index_select(0, order).float()
    return y.bfloat16(), y.sum(1)
"""
FILLING = """
def run(x, order, scale, y, total):
    wide = scale * x.index_select(0, order).float()
    y.copy_(wide)
    total.copy_(wide.sum(1))
"""


def definition(**changes):
    return {
        "name": "gather_h64",
        "op_type": "gather",
        "axes": {"rows": {"type": "var"}, "hidden": {"type": "const", "value": 64}},
        "inputs": {
            "x": {"shape": ["rows", "hidden"], "dtype": "bfloat16"},
            "order": {"shape": ["rows"], "dtype": "int32"},
            "scale": {"shape": None, "dtype": "float32"},
        },
        "outputs": {
            "y": {"shape": ["rows", "hidden"], "dtype": "bfloat16"},
            "total": {"shape": ["rows"], "dtype": "float32"},
        },
        "reference": REFERENCE,
    } | changes


def workload(rows, **changes):
    inputs = {
        "x": {"type": "random"},
        "order": {
            "type": "safetensors",
            "path": "./blob/order.safetensors",
            "tensor_key": f"{rows}",
        },
        "scale": {"type": "scalar", "value": 0.3},
    }
    own = {"uuid": f"{rows:08}-0000", "axes": {"rows": rows}, "inputs": inputs} | changes
    return {"definition": "gather_h64", "solution": None, "workload": own, "evaluation": None}


def solution(code=RETURNING, more=(), **spec):
    usual = {"language": "python", "target_hardware": ["CPU"], "entry_point": "main.py::run"}
    sources = {"main.py": code, **dict(more)}
    return {
        "name": "by_index_select",
        "definition": "gather_h64",
        "author": "Example Lab",
        "spec": usual | spec,
        "sources": [{"path": path, "content": content} for path, content in sources.items()],
    }


def write_data_set(folder):
    import torch
    from safetensors.torch import save_file

    for name in ("blob", "workloads"):
        (folder / name).mkdir(parents=True)
    orders = {f"{rows}": torch.arange(rows, dtype=torch.int32).flip(0) for rows in (5, 9)}
    save_file(orders, folder / "blob/order.safetensors")
    (folder / "definition.json").write_text(json.dumps(definition()))
    lines = "".join(json.dumps(workload(rows)) + "\n" for rows in (5, 9))
    (folder / "workloads/gather.jsonl").write_text(lines)
