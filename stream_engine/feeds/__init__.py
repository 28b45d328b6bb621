"""Files and messages in, columns of valid pings out.

`files` and `messages` are the entry points, and `trajectories`, `routes` and `live` build on them.
All take their input through these, from top to bottom:

    bytes to records      formats/
    records to columns    fields/
    columns to pings      values/, which leaves what it noticed in findings
    checks across pings   object_ids, eras
    files in time order   sorting
"""
