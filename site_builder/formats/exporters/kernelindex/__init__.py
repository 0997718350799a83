"""Results as KernelIndex manifests."""
