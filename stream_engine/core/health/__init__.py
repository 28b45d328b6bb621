"""The faults of a feed that no single ping shows. `docs/methods/feed-health.md` has the rules.

`monitor` takes each tick through these:

    tracks       what each object's own pings show: leaps, hops, halts and pauses
    strays       swapped coordinates, lost signs, and ids that several devices share
    stacks       default coordinates, and positions cut to a grid
    freezes      a supplier that repeats its last positions
    aliases      one object under several ids, one after another or at once
    sightings    which of those touch enough objects to be told
"""
