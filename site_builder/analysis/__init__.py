"""Pure functions from runs and their records to numbers. `report/` puts them into words.

Records are pooled into a `Measurement`, and two measurements make a `Comparison`. Rankings,
histories, the gate and reproductions hold those. Times are in milliseconds.
"""
