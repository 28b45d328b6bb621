import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from stream_engine.analyzers.gatherings.crowds import Crowds
from stream_engine.analyzers.map_history.analyzer import MapHistory
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Analyzer, Declaration, Selection, Shaping
from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.events import Event, EventType
from stream_engine.core.settings.base import Section
from stream_engine.engine.declarations import load_declarations, running
from stream_engine.engine.pipeline import Engine
from stream_engine.testing import DeclarationContract
from tests.support.everything import everything_on
from tests.support.kafka import unique_name
from tests.support.maps import rally


class Idle(Analyzer):
    def advance(self, *_):
        return [Event("own.undeclared", "subject", 0, {})]

    def save(self):
        return {}

    def restore(self, state):
        pass


class Taken(Section):
    section = "input"


class SecondSize(Section):
    section = "crowd"
    min_size: int = 2


OWN = Declaration(name="own", analyzer=Idle, events=(EventType("own.seen", dict),))


@pytest.fixture
def settings_for(monkeypatch):
    def declare(*declarations):
        module = unique_name()
        monkeypatch.setitem(sys.modules, module, SimpleNamespace(DECLARATIONS=declarations))
        return validate_settings({"analyzers": [module]})

    return declare


@pytest.mark.parametrize(
    ("sections", "selection", "names"),
    [
        ({}, Selection(), "prediction stops gatherings traffic incidents"),
        ({}, Selection(values=(MapHistory,)), "prediction stops gatherings traffic incidents map"),
        ({}, Selection(("crowd",)), "gatherings"),
        (
            {"prediction": {"enabled": False}},
            Selection(("incident",)),
            "gatherings traffic incidents",
        ),
        (
            {"flock": {"enabled": True}},
            Selection(("incident",)),
            "prediction gatherings traffic incidents",
        ),
        (
            {"flock": {"enabled": True, "open_incidents": True}},
            Selection(("incident",)),
            "prediction gatherings flock traffic incidents",
        ),
    ],
)
def test_only_what_is_asked_for_or_needed_runs(sections, selection, names):
    assert [each.name for each in running(validate_settings(sections), selection)] == names.split()


def test_a_provider_runs_before_what_needs_it(settings_for):
    provider = Declaration(name="provider", analyzer=Idle, needs=(PredictedPaths,), provides=int)
    settings = settings_for(replace(OWN, needs=(int,)), provider)
    order = [each.name for each in running(settings, Selection(("own",)))]
    assert order == ["prediction", "provider", "own"]


def test_a_lent_value_reaches_its_own_shard_and_no_further(settings_for, monkeypatch):
    monkeypatch.setattr(Idle, "advance", lambda *_: [])
    monkeypatch.setattr(Idle, "lend", lambda _: 7)
    lender = Declaration(name="lender", analyzer=Idle, per_object=True, lends=int)
    settings = settings_for(replace(OWN, per_object=True, needs=(int,)), lender)
    engine = Engine(settings, Selection(("own",)))
    assert next(engine.run([rally(2)])).values[int] == 7
    assert engine.shard.summary() == {}
    with pytest.raises(InputError, match="needs int, which no analyzer"):
        settings_for(replace(OWN, needs=(int,)), lender)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "incidents"}, "the name incidents"),
        ({"events": (EventType("prediction", dict),)}, "the event prediction"),
        ({"provides": Crowds}, "the value"),
        ({"needs": (int,)}, "needs int, which no analyzer"),
        ({"needs": (Crowds,), "per_object": True}, "no per-object analyzer"),
        ({"needs": (int,), "provides": int}, "need each other"),
        ({"settings": (Taken,)}, "is taken"),
        ({"name": "acme/own"}, "use letters"),
        ({"events": (EventType("own.seen", dict, "internal.ticks"),)}, "use letters"),
        ({"events": (EventType("ping.rejected", dict),)}, "the event ping.rejected"),
        ({"events": EventType("own.seen", dict)}, "a tuple as its events"),
        ({"settings": (Section,)}, "needs a `section`"),
        ({"settings": (SecondSize,)}, "the setting crowd.min_size"),
        ({"shaping": (Shaping(("name",), "all"),)}, "name, which is no setting"),
        ({"switch": "own.enabled"}, "own.enabled, which is no setting"),
        ({"shaping": (Shaping(("crowd.size",), "all"),)}, "crowd.size, which is no setting"),
    ],
)
def test_a_wrong_declaration_is_refused_with_the_settings(settings_for, changes, message):
    with pytest.raises(InputError, match=message):
        settings_for(replace(OWN, **changes))


def test_an_event_that_is_not_declared_is_an_error(settings_for):
    with pytest.raises(EngineError, match=r"does not declare own\.undeclared"):
        list(Engine(settings_for(OWN), Selection(("own",))).run([rally(2)]))


def test_state_cannot_take_the_names_of_the_checkpoints_own_arrays(settings_for, monkeypatch):
    monkeypatch.setattr(Idle, "save", lambda _: {"version": np.array(7)})
    with pytest.raises(EngineError, match="must not name an array version"):
        Engine(settings_for(OWN), Selection(("own",))).detector.save()


def test_settings_that_are_no_mapping_are_refused():
    with pytest.raises(InputError, match="nested dicts"):
        validate_settings(5)


class TestBuiltInAnalyzers(DeclarationContract):
    @pytest.fixture(autouse=True, params=[each.name for each in load_declarations()])
    def _each_in_turn(self, request):
        self.analyzer, self.settings = request.param, everything_on(request.param)
