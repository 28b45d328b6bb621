"""Runs stored pings on Dask. Each step is a task, and Dask places, moves and repeats them.

`feed.py` reads the files side by side, and `sorting.py` brings their pings into time order, cut
into windows. `runner.py` takes each window through the `stages.py`. A stage has state, so its tasks
form a chain (`chain.py`). The chains run beside each other, each a window behind the one before.
"""
