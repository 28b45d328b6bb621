"""What a command may ask of pings that have been read, wherever they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from enum import Enum, auto

from stream_engine.core.analyzer import Selection
from stream_engine.core.rejects import Rejects
from stream_engine.engine.learning import RoutineLearner
from stream_engine.engine.pipeline import Step
from stream_engine.feeds.span import Span

ShowShare = Callable[[float], None]


class Use(Enum):
    """What the caller does with the events that come as columns, such as predictions."""

    COUNT = auto()
    WRITE_JSON = auto()
    READ = auto()


class Runner(ABC):
    pings: Span
    fleets: Mapping[str, int]
    """The time of each one's last ping."""
    accepted = duplicates = 0
    """So far, in the latest run."""

    @property
    def threads(self) -> int:
        """How many tasks it can run at once."""
        return 1

    @property
    def taken(self) -> int:
        return self.accepted + self.duplicates

    @abstractmethod
    def reading_rejects(self) -> Iterator[Rejects]:
        """Those that reach no tick, in parts."""

    @abstractmethod
    def steps(
        self, selection: Selection, use: Use, *, for_map: bool = False
    ) -> Generator[Step, None, None]:
        """Unless they are `for_map`, a tick may be cut to its first object, and the values to the
        scores of prediction in a fleet's last step."""

    @abstractmethod
    def learn(self, learner: RoutineLearner) -> Iterator[int]:
        """Fills the learner. As it goes, it yields how many more pings it has rejected."""
