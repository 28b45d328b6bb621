"""What reading has shown about a feed, put into words: notes, and why most of it is rejected."""

from collections import Counter, defaultdict

from stream_engine.core.fleets import MAX_FLEETS
from stream_engine.core.rejects import Reason
from stream_engine.core.settings.input import MAX_FLEET_BYTES, InputSettings
from stream_engine.engine.diagnosis import SHARED_IDS_STEP, Problem
from stream_engine.feeds.fields.mapping import FieldMapping, quoted
from stream_engine.feeds.fields.paths import PARENT, path_of
from stream_engine.feeds.limits import MAX_ID_BYTES

_MAX_KINDS = 32
"""Of mappings, and of causes for one reason. Further kinds are not remembered."""

_USUAL_CAUSE = {
    Reason.MALFORMED: "The records are in no known format. Set input.format.",
    Reason.BAD_ID: f"Ids are empty, not text, or over {MAX_ID_BYTES} bytes. Check input.id.",
    Reason.BAD_TIME: "The times are not understood. Check input.time, or set input.time_format.",
    Reason.BAD_POSITION: "Positions are not in decimal degrees. Check input.lon and input.lat.",
    Reason.OUT_OF_RANGE: "Positions are beyond 180 and 90 degrees. They must be WGS 84 degrees, "
    "not metres. For metres, set input.crs. For scaled integers, set input.position_format to e5, "
    "e6, e7 or semicircles.",
    Reason.NULL_ISLAND: "Positions are at or next to 0,0, which devices send without a fix.",
    Reason.NO_FIX: "The devices say that they have no fix.",
    Reason.OUTSIDE_AREA: "Positions are outside input.area, which is west,south,east,north.",
    Reason.JUMP: "Objects move faster than input.max_speed_m_s. A few are GPS noise. If many "
    f"are, ids may be shared. {SHARED_IDS_STEP}",
    Reason.CONFLICT: "One id is in two places at one time. If many are, ids are shared. "
    f"{SHARED_IDS_STEP}",
    Reason.LATE: "Pings come after later ones. If the feed is out of order, raise "
    "input.lateness_s. If they are an older file, it needs another kafka.input_topic.",
    Reason.FUTURE: "Times are ahead of their arrival. If they are local, set input.timezone.",
    Reason.GPS_ROLLOVER: "Times are 1,024 weeks old. The devices need a GPS rollover update.",
    Reason.TOO_MANY_OBJECTS: "There are more objects than input.max_objects. If the id is new "
    "in every ping, check input.id.",
    Reason.BAD_FLEET: "Fleets' names are empty, placeholders like N/A, not one line of text, or "
    f"over {MAX_FLEET_BYTES} bytes. Check input.fleet.",
    Reason.TOO_MANY_FLEETS: f"There are more than {MAX_FLEETS:,} fleets. Check input.fleet.",
}


class Findings:
    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self._causes: dict[Reason, Counter[str]] = defaultdict(Counter)
        self._position_paths = ("lon", "lat")
        self.mappings: Counter[str] = Counter()
        """Records by the description of their mapping."""
        self.attributes: set[str] = set()
        self.qualifiers: set[str] = set()
        self.examples: dict[Reason, str] = {}
        """Quotes from the input: for the user's terminal, never for a log."""
        self.remarks: list[str] = []
        """Finished notes, for the user's terminal."""
        self.inherited_times = 0
        self.zoneless_times = 0
        self.repeated_hour_times = 0
        self.of_other_fleets = 0
        """Pings that `input.only_fleet` has left out."""
        self.positions = 0
        self.swapped = 0
        """Rejected positions that would be taken the other way round."""

    def note_mapping(self, mapping: FieldMapping, records: int) -> None:
        _count(self.mappings, mapping.description, records)
        self.attributes.update(mapping.attributes)
        self.qualifiers.update(mapping.qualifiers)
        fields = mapping.fields
        if "lon" in fields:
            self._position_paths = (path_of(fields["lon"]), path_of(fields["lat"]))
        if len(fields.get("time", ())) == 1 and fields["time"][0][0].startswith(PARENT):
            self.inherited_times += records

    def absorb(self, later: "Findings") -> None:
        """Add what another reader has found in later input."""
        for name, count in vars(later).items():
            if isinstance(count, int):
                setattr(self, name, getattr(self, name) + count)
        for reason, causes in later._causes.items():
            for cause, records in causes.items():
                self.note_cause(reason, cause, records)
        for description, records in later.mappings.items():
            _count(self.mappings, description, records)
        if later.mappings:
            self._position_paths = later._position_paths
        self.attributes |= later.attributes
        self.qualifiers |= later.qualifiers
        self.examples = later.examples | self.examples
        self.remarks += [remark for remark in later.remarks if remark not in self.remarks]

    def note_cause(self, reason: Reason, cause: str, records: int = 1) -> None:
        _count(self._causes[reason], cause, records)

    def cause(self, reason: Reason, rejected: int) -> str:
        """The likeliest cause of that many rejects."""
        if reason in (Reason.OUT_OF_RANGE, Reason.OUTSIDE_AREA) and 2 * self.swapped > rejected:
            return self._swap_advice()
        for cause, count in self._causes[reason].most_common(1):
            if 2 * count >= rejected or reason not in _USUAL_CAUSE:
                return cause
        return _USUAL_CAUSE.get(reason, "")

    def diagnose(self, accepted: int, rejected: Counter[Reason]) -> str | None:
        """The likely cause, if most input is rejected. It quotes no value."""
        problem = self.problem(accepted, rejected)
        return None if problem is None else str(problem)

    def problem(self, accepted: int, rejected: Counter[Reason], fleet: str = "") -> Problem | None:
        """`diagnose`, as a fault of the feed. Rejects have no ids, so it counts no objects."""
        faults = +rejected
        if accepted:
            # These say nothing against the feed, nor against how it is read.
            del faults[Reason.NO_FIX]
            if self.swapped <= accepted:
                del faults[Reason.OUTSIDE_AREA]
        if faults.total() <= accepted:
            return None
        reason, count = faults.most_common(1)[0]
        description = (
            f"Most input is rejected: {rejected.total():,} of {rejected.total() + accepted:,} "
            f"pings, mainly as {reason.label}."
        )
        return Problem("mostly_rejected", 0, description, self.cause(reason, count), fleet)

    def notes(self, pings: int, skipped: int) -> list[str]:
        notes = [f"Records skipped as not being positions: {skipped:,}."] if skipped else []
        notes += self.remarks
        if self.of_other_fleets:
            notes.append(f"Pings of other fleets left out: {self.of_other_fleets:,}.")
        if self.zoneless_times:
            zone = self._settings.timezone or "UTC. If they are local, set input.timezone"
            notes.append(f"Times without a zone were read as {zone}.")
        if self.repeated_hour_times:
            notes.append(
                "Local times that are ambiguous, as the clocks showed that hour twice: "
                f"{self.repeated_hour_times:,}. Only the order of the rows can tell the two apart."
            )
        if self.inherited_times:
            notes.append(
                f"Records with no time, given that of their message: {self.inherited_times:,}."
            )
        if self.swapped and 100 * self.swapped >= pings:
            notes.append(f"In {self.swapped:,} rejected pings: {self._swap_advice()}")
        return notes

    def _swap_advice(self) -> str:
        if self.swapped < min(self.positions, max(2, self.positions / 4)):
            # Swapping the fields would break the rest.
            return "A few positions look swapped, or are damaged. Check the devices that sent them."
        lon, lat = self._position_paths
        lon, lat = quoted(self._settings.lon or lon), quoted(self._settings.lat or lat)
        return (
            "Latitude and longitude look swapped. If so, use "
            f"--set input.lon={lat} --set input.lat={lon}."
        )


def _count(counter: Counter[str], kind: str, records: int) -> None:
    if kind in counter or len(counter) < _MAX_KINDS:
        counter[kind] += records
