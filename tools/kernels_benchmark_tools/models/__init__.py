"""A kernel in a whole model: the real calls of a layer, and what replacing it saves."""
