"""SmolLM2-135M in float32, reading a prompt and then writing one token."""

import sys
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars
from tokenizers import Tokenizer

from kernels_benchmark_tools import capture

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
PROMPT = (
    "A kernel that is four times as fast may be worth very little to a model, since most of a step "
    "goes elsewhere. The only way to know is to"
)


def download() -> Path:
    """A copy that is here already needs no network."""
    # A progress bar leaves a thread behind, and then a match cannot fork this process.
    disable_progress_bars()
    cause = "some of its files are missing"
    for is_local in (True, False):
        try:
            folder = Path(snapshot_download(NAME, allow_patterns=FILES, local_files_only=is_local))
        except Exception as error:  # noqa: BLE001 - each HTTP client has errors of its own
            cause = type(error).__name__
            continue
        if all((folder / name).is_file() for name in FILES):
            return folder
    print(f"It needs the network, to download {NAME} ({cause}).", file=sys.stderr)
    sys.exit(77)


folder = download()

from transformers import LlamaForCausalLM  # noqa: E402 - it takes seconds, which a skip is spared

model = LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
ids = torch.tensor([Tokenizer.from_file(str(folder / "tokenizer.json")).encode(PROMPT).ids])
with torch.no_grad():
    cache = model(ids[:, :-1]).cache


def prefill() -> torch.Tensor:
    return model(ids, logits_to_keep=1).logits


def decode() -> torch.Tensor:
    logits = model(ids[:, -1:], cache=cache).logits
    cache.crop(-1)
    return logits


trace = capture(model, {"prefill": prefill, "decode": decode}, name="smollm2")
