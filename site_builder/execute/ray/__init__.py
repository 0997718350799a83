"""Starting our worker on the nodes of a Ray cluster. `remote/` does the rest."""
