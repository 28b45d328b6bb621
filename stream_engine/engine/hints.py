"""Why a replay found less than was asked for. The command and the Python API both say it."""

from collections import Counter
from collections.abc import Iterator

from stream_engine.analyzers.gatherings.detector import BestSeen
from stream_engine.analyzers.gatherings.settings import CrowdSettings, GatheringSettings
from stream_engine.core.analyzer import Selection
from stream_engine.core.health.faults import Fault
from stream_engine.core.settings import Settings
from stream_engine.engine.declarations import is_on, load_declarations
from stream_engine.engine.facts import Facts


def switched_off(settings: Settings, selection: Selection) -> Iterator[str]:
    """For the events that are asked for by name, and whose analyzer does not run."""
    for each in load_declarations(settings.analyzers) if selection.prefixes else ():
        names = [event.name for event in each.events if selection.keeps(event.name)]
        if not names:
            continue
        missed = f"No {names[0].partition('.')[0]} was looked for."
        if each.switch and not is_on(each.switch, settings):
            is_flag = each.switch.endswith(".enabled")
            step = f"Add --set {each.switch}=true" if is_flag else f"It needs {each.switch}"
            yield f"{missed} {step}."
        elif not each.only_if(settings):
            yield f"{missed} Nothing in {each.switch or 'the settings'} asks for it."


def no_gathering(
    facts: Facts, settings: Settings, selection: Selection, counts: Counter[str]
) -> Iterator[str]:
    """`counts` are of the fleet's events, by name."""
    asked = [name for name in ("gathering.closed", "crowd.closed") if selection.keeps(name)]
    if not asked or counts[asked[0]]:
        return
    assert facts.gatherings, "Its events are asked for."
    if any(problem.fault == Fault.SILENT_WHEN_PARKED for problem in facts.health):
        yield "No gathering: parked objects were absent. Raise snapshot.max_gap_s."
    else:
        blame = " The feed's faults may hide some." * bool(facts.health)
        yield unmet_threshold(facts.gatherings, settings) + blame


def shortfalls(facts: Facts, selection: Selection, counts: Counter[str]) -> Iterator[str]:
    """The kinds of co-movement that were not found, and the limits that were hit."""
    for kind, cause in facts.unmet.items():
        names = f"{kind}.active", f"{kind}.closed"
        if selection.keeps_any(*names) and not any(counts[name] for name in names):
            yield f"No {kind}: {cause}."
    for limit, count in sorted(facts.limits_hit.items()):
        yield f"The limit {limit} cut work short {count:,} times."


def unmet_threshold(best: BestSeen, settings: Settings) -> str:
    """The first step from positions to gatherings that nothing passed."""
    snapshot, cluster = settings.snapshot, settings.cluster
    crowd, gathering = settings[CrowdSettings], settings[GatheringSettings]
    if not best.objects:
        cause = (
            f"no tick (snapshot.interval_s = {snapshot.interval_s}) has a ping within "
            f"snapshot.max_gap_s = {snapshot.max_gap_s:g} before it"
        )
    elif not best.cluster_size:
        cause = (
            f"cluster.min_points = {cluster.min_points} objects were never within "
            f"cluster.radius_m = {cluster.radius_m:g} (at most {best.objects:,} were present at "
            f"once, with snapshot.max_gap_s = {snapshot.max_gap_s:g})"
        )
    elif best.cluster_size < crowd.min_size:
        cause = (
            f"the largest cluster had {best.cluster_size} objects, "
            f"under crowd.min_size = {crowd.min_size}"
        )
    elif best.chain_ticks < crowd.min_ticks:
        cause = (
            f"large clusters stayed in place (crowd.max_shift_m = {crowd.max_shift_m:g}) for at "
            f"most {best.chain_ticks} ticks, under crowd.min_ticks = {crowd.min_ticks}"
        )
    else:
        cause = (
            f"no crowd always held gathering.min_participators = {gathering.min_participators} "
            f"objects that stayed for gathering.min_presence = {gathering.min_presence} ticks "
            f"(at most {best.participators} stayed that long in all)"
        )
    return f"No gathering: {cause}. `stream-engine inspect` suggests settings for a file."
