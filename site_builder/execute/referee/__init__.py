"""Playing matches on this machine. The referee starts and stops their contenders."""
