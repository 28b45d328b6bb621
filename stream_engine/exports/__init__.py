"""A pipeline's published events, read back from its topics.

for a span of time  span, for the writers of `replay`
into PostGIS        worker -> session -> rows, with privacy -> database, with schema
"""
