"""Each trajectory's class, as `classify predict --json` writes it."""

from collections.abc import Iterator
from typing import Any

from stream_engine.classification.classifier import UNJUDGED, Classifier
from stream_engine.classification.tracks import TOO_SHORT, Tracks
from stream_engine.core.identity import strings
from stream_engine.core.times import US_PER_S, iso_time
from stream_engine.core.trajectories import Trajectories


def verdict_records(classifier: Classifier, trajectories: Trajectories) -> Iterator[dict[str, Any]]:
    verdicts = classifier.predict(Tracks.of(trajectories))
    names, time_us = strings(classifier.labels), trajectories.pings.time_us
    for index, object_id in enumerate(strings(trajectories.id)):
        rows, trip = trajectories.rows(index), trajectories.trip[index].decode()
        judged = verdicts.classes[index] != UNJUDGED
        yield {
            "id": object_id,
            **({"trip": trip} if trip else {}),
            "label": names[verdicts.classes[index]] if judged else None,
            "probability": round(float(verdicts.probability[index]), 3) if judged else None,
            "start": iso_time(int(time_us[rows.start]) / US_PER_S),
            "end": iso_time(int(time_us[rows.stop - 1]) / US_PER_S),
            "pings": rows.stop - rows.start,
            **({} if judged else {"error": TOO_SHORT}),
        }
