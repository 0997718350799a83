"""All that drawing takes from the store. Views are handed the results."""
