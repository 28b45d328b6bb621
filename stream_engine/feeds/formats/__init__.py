"""Bytes to raw columns: one reader for each format."""
