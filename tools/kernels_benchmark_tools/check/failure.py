"""Why a benchmark did not pass."""

from dataclasses import dataclass

import torch

from ..errors import Unsupported, WrongResult, says_out_of_memory


def is_out_of_memory(error: BaseException) -> bool:
    # On the host and on MPS, torch raises a plain RuntimeError.
    is_typed = isinstance(error, (torch.OutOfMemoryError, MemoryError))
    return is_typed or says_out_of_memory(str(error))


@dataclass(frozen=True)
class Failure:
    """Unlike an exception, it holds no frames, and so none of their tensors."""

    status: str
    type: str
    message: str
    out_of_memory: bool = False

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if isinstance(error.__cause__, Unsupported):
            error = error.__cause__
        kind, message = type(error).__name__, str(error)
        if isinstance(error, WrongResult):
            return cls("wrong", kind, message)
        if isinstance(error, Unsupported):
            return cls("skipped", kind, message)
        if is_out_of_memory(error):
            return cls("skipped", kind, message, out_of_memory=True)
        return cls("error", kind, message)

    def as_json(self) -> dict[str, str]:
        return {"type": self.type, "msg": self.message}
