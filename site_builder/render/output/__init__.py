"""The output folder, the list of our files in it, and the cache that spares redrawing them."""
