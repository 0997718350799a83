"""Times contenders on a device, whatever their framework."""
