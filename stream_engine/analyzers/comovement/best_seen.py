"""How near the data came to a pattern's thresholds, to explain a run that found none."""

from stream_engine.analyzers.comovement.settings import (
    ComovementSettings,
    FlockSettings,
    SwarmSettings,
)
from stream_engine.core.settings.snapshots import ClusterSettings


class BestSeen:
    def __init__(self, rules: ComovementSettings) -> None:
        self._rules = rules
        self._ticks = 0

    def see(self, ticks: int) -> None:
        """`ticks` is the longest that a large enough group has lasted. For swarms, it is how many
        ticks of the window had any."""
        self._ticks = max(self._ticks, ticks)

    def unmet(self, cluster: ClusterSettings) -> str:
        """The first step from positions to patterns that nothing passed."""
        rules, kind = self._rules, self._rules.section
        size = f"{kind}.min_objects = {rules.min_objects}"
        if isinstance(rules, FlockSettings):
            within = f"flock.diameter_m = {rules.diameter_m:g}"
        elif rules.min_points(cluster) > rules.min_objects:
            return (
                f"a cluster needs cluster.min_points = {cluster.min_points} objects, which hides "
                f"groups of {size}. Use --set cluster.min_points={rules.min_objects}"
            )
        else:
            within = f"cluster.radius_m = {cluster.radius_m:g}"
        if not self._ticks:
            alike = f" with one value of {rules.group_by!r}" if rules.group_by else ""
            return f"{size} objects{alike} were never within {within}"
        ticks, travel = f"{kind}.min_ticks = {rules.min_ticks}", f"{kind}.min_travel_m"
        if self._ticks < rules.min_ticks:
            return f"groups were within {within} for at most {self._ticks} ticks, under {ticks}"
        if isinstance(rules, SwarmSettings):
            return f"no group met at {ticks} ticks and travelled {travel} = {rules.min_travel_m:g}"
        return f"groups stayed together, but none travelled {travel} = {rules.min_travel_m:g}"
