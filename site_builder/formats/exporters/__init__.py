"""The formats in which results leave."""
