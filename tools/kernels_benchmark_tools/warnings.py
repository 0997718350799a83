"""Warnings that travel with a result: what is doubtful about it, and what to do."""

from dataclasses import dataclass

_REMEDIES = {
    "baseline_failed": "Give the operation a baseline that runs and agrees with its reference.",
    "busy_device": "Stop the other work and measure again.",
    "config_failed": "Mend that configuration, or leave it out of configs=.",
    "drift": "Let the machine settle, or raise warmup=, and measure again.",
    "dropped_samples": "Measure again on an idle device if many were dropped.",
    "eager_fallback": "Compile with fullgraph=True, which raises the cause.",
    "few_samples": "Leave reps= unset, or raise it.",
    "fixed_inputs": "Draw the inputs from torch's generator, and do not seed it in make_inputs.",
    "flags_changed": "If the baseline should share a thread count, set it before run_benchmark.",
    "hard_values": "Mend it before a model relies on it. The times were taken on the usual values.",
    "high_spread": "Stop other work and measure again; trust the speedup above the p50.",
    "no_ceilings": "Leave the device 512 MB of free memory, and measure again.",
    "no_clocks": "Install nvidia-ml-py in the Python that runs the benchmark.",
    "no_peak": "Check that torch's profiler works here, and that no other profiler is attached.",
    "no_profile": "Check that torch's profiler works here, and that no other profiler is attached.",
    "partly_checked": "Check a smaller workload too, or free some memory.",
    "reference_precision": "Take every tensor of the reference from its arguments.",
    "remembers_inputs": "Remove any cache of results, so that each call does the work.",
    "shared_state": "Give each call buffers of its own, or use it in one layer only.",
    "slowed_launches": "For a true wall time, measure it in a new process, as a match does.",
    "sustained": "None is needed: this is its speed in steady use. A short burst may be faster.",
    "throttled": "Lift the quota, and measure again.",
    "timer_failed": "Detach any other profiler, and run `make gpu-check` if it fails again.",
    "wall_timer": "For device time, keep the work on the current stream and do not synchronise.",
    "weak_check": "Choose inputs that give varied outputs, or tighten the tolerance or check=.",
}


@dataclass(frozen=True)
class BenchmarkWarning:
    code: str
    message: str

    def as_json(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message, "remedy": _REMEDIES[self.code]}
