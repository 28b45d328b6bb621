"""`classify explain`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rich.table import Table

from stream_engine.classification.classifier import Classifier
from stream_engine.classification.explanation import Explanation, Fit, explain_track
from stream_engine.classification.matching import NO_FIT_M
from stream_engine.classification.rules import Rule, describe, in_words, quantity, rules_of
from stream_engine.classification.tracks import MIN_PINGS, TOO_SHORT, Tracks
from stream_engine.cli.output import check_output, write_file
from stream_engine.cli.terminal import console, plain_table, printable, progress_bars, results
from stream_engine.core.errors import InputError
from stream_engine.core.extras import require_extra
from stream_engine.core.geo.sphere import lon_lat
from stream_engine.core.times import US_PER_S, iso_time
from stream_engine.core.trajectories import Trajectories

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def check_picture(path: Path, classifier: Classifier, inputs: Sequence[Path]) -> None:
    if path.suffix.lower() not in _PICTURE_SUFFIXES:
        raise InputError(f"--picture needs a name that ends in {', '.join(_PICTURE_SUFFIXES)}.")
    if not len(classifier.extractor.geolets):
        raise InputError("This model has motion features only, so there is no geolet to draw.")
    check_output(path, inputs)
    require_extra("classify", "A picture", "matplotlib")


def choose(trajectories: Trajectories, object_id: str | None, number: int) -> Trajectories:
    if object_id is None:
        wanted = trajectories.id[np.argmax(trajectories.lengths >= MIN_PINGS)]
        if (trajectories.id != wanted).any():
            console.print("Explaining the first object. Choose another with --id.")
    else:
        wanted = object_id.encode(errors="replace")
    found = np.flatnonzero(trajectories.id == wanted)
    if not len(found):
        raise InputError(f"No trajectory has the id {object_id!r}.")
    if number > len(found):
        raise InputError(f"--nth is {number}, but the object has only {len(found):,}.")
    if len(found) > 1:
        console.print(f"This is trajectory {number} of its {len(found):,}. --nth picks another.")
    if trajectories.lengths[found[number - 1]] < MIN_PINGS:
        raise InputError(f"This trajectory is {TOO_SHORT}.")
    return trajectories.take(found[number - 1 : number])


def print_rules(classifier: Classifier) -> None:
    rules = rules_of(classifier)
    right, total = (sum(count(rule.counts) for rule in rules) for count in (np.max, np.sum))
    results.print(
        f"These rules of one decision tree are right for {right:,} of {total:,} training "
        "trajectories.\nPredictions come from a forest over the same features."
    )
    for rule in rules:
        results.print(f"\n{_heading(rule, classifier)}")
        for place, clause in enumerate(in_words(rule, classifier)):
            results.print(f"  {'and' if place else ' if'} {clause}")
    geolets = classifier.extractor.geolets
    named = sorted(
        {column for rule in rules for column in rule.conditions if column < len(geolets)}
    )
    if named:
        results.print()
    for index in named:
        results.print(f"{geolets.names[index].capitalize()} is {describe(geolets, index)}.")


def explain(
    classifier: Classifier, trajectory: Trajectories, top: int, picture: Path | None
) -> None:
    with progress_bars():
        track = Tracks.of(trajectory)
        explanation = explain_track(classifier, track)
        (index,), (probability,) = classifier.predict(track)
    verdict = (
        f"{printable(trajectory.id[0].decode())} is {_name(classifier, index)}, "
        f"with probability {probability:.2f}"
    )
    print_rules(classifier)
    results.print(f"\n{verdict}.")
    _print_reasons(explanation, classifier, index)
    if fits := explanation.fits[:top]:
        results.print()
        results.print(_fit_table(fits, track))
    if picture:
        from stream_engine.cli.commands.classify.picture import draw_fits

        geolets, kind = classifier.extractor.geolets, picture.suffix[1:]
        write_file(picture, draw_fits(kind, verdict, track, geolets, fits))
        console.print(f"Wrote {picture}.")


def _print_reasons(explanation: Explanation, classifier: Classifier, verdict: int) -> None:
    rule, columns = explanation.rule, classifier.extractor.columns
    lead = "It meets" if rule.class_index == verdict else "The forest overrules the tree: it meets"
    results.print(f"{lead} the rule for {_heading(rule, classifier)}")
    for column, clause in zip(rule.conditions, in_words(rule, classifier), strict=True):
        value = explanation.features[column]
        found = "none at all" if value == NO_FIT_M else quantity(value, columns[column].unit)
        results.print(f"  {clause} (here {found})")


def _fit_table(fits: Sequence[Fit], track: Tracks) -> Table:
    table = plain_table("Geolet", "Best fit", "From", "To", "Lon, lat")
    for fit in fits:
        if fit.rows is None:
            table.add_row(fit.name, "none")
            continue
        times = [iso_time(time / US_PER_S) for time in track.time_us[fit.rows][[0, -1]].tolist()]
        place = "{:.5f}, {:.5f}".format(*lon_lat(track.xyz[fit.rows.start]))
        table.add_row(fit.name, quantity(fit.distance_m, "m"), *times, place)
    return table


def _heading(rule: Rule, classifier: Classifier) -> str:
    name = _name(classifier, rule.class_index)
    return f"{name} (right for {rule.counts.max():,} of {rule.counts.sum():,})"


def _name(classifier: Classifier, index: int) -> str:
    return printable(classifier.labels[index].decode())
