"""Builds a static site from benchmark scripts. The command line is the public interface."""
