"""Turns pages, runs and their analysis into the files of a site. It never runs a cell."""
