"""Charts, written as SVG. Only current results that passed are ever drawn.

An edit redraws dozens of them, so there is no plotting library: laying one chart out took
Matplotlib a hundred times as long, and it had to measure text in fonts that readers lack.
"""
