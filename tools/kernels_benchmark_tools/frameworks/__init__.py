"""The array libraries in which an implementation can be written, each behind `Framework`."""
