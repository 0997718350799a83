"""FlashInfer-Bench's definitions as operations, and its solutions as implementations."""
