"""The real clocks, whatever a cell has done to the `time` module before or since."""

from importlib.machinery import BuiltinImporter, ModuleSpec
from importlib.util import module_from_spec

# A second instance of the module, which nothing else can import.
_time = module_from_spec(ModuleSpec("time", BuiltinImporter))  # type: ignore[arg-type]

perf_counter = _time.perf_counter
perf_counter_ns = _time.perf_counter_ns
process_time_ns = _time.process_time_ns
