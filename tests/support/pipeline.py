"""A pipeline on a real broker, its workers, and the events that it should publish."""

import asyncio
import json
import signal
import subprocess
import tempfile
import threading
import urllib.error
import urllib.request
from collections import Counter
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from scripts.kafka_broker import free_port
from stream_engine.configuration import load_settings
from stream_engine.core.analyzer import Selection
from stream_engine.engine.pipeline import Engine
from stream_engine.kafka.publisher import publish
from stream_engine.kafka.worker import Worker
from tests.support.command import COMMAND
from tests.support.kafka import PATIENCE_S, read_topic, unique_name, wait_until

_QUICK = {"input.idle_s": 2, "kafka.session_timeout_s": 6}
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Pipeline:
    """Settings are given by their dotted names. Leaving the `with` block ends its workers."""

    def __init__(self, bootstrap, settings=None):
        self.bootstrap, self.name, self.workers = bootstrap, unique_name(), []
        self.input_topic = f"{self.name}-pings"
        self.values = _QUICK | {"name": self.name, "kafka.bootstrap": bootstrap}
        self.values |= {"kafka.input_topic": self.input_topic} | (settings or {})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.discard()

    @property
    def settings(self):
        return load_settings(None, self.overrides())

    def overrides(self, changes=None):
        return [f"{key}={value}" for key, value in (self.values | (changes or {})).items()]

    def options(self, changes=None):
        return [f"--set={override}" for override in self.overrides(changes)]

    def publish(self, batches, speed=None):
        asyncio.run(publish(batches, self.settings, speed))

    def start_thread(self, changes=None, **options):
        self.workers.append(ThreadWorker(self, changes or {}, options))
        return self.workers[-1]

    def start_process(self, *arguments, **options):
        self.workers.append(ProcessWorker(self, arguments, options))
        return self.workers[-1]

    def messages(self, *outputs):
        outputs = outputs or ("patterns", "predictions", "places", "incidents")
        topics = (f"{self.name}.{output}" for output in outputs)
        return [m.value() for topic in topics for m in read_topic(self.bootstrap, topic)]

    def events(self, *outputs):
        return [json.loads(message) for message in self.messages(*outputs)]

    def metrics(self):
        """Summed over the running workers."""
        total = Counter()
        for worker in self.workers:
            total.update(worker.metrics())
        return total

    def wait_until_shared(self):
        """Until every worker has units, no unit has two owners, and all are ready."""

        def is_shared():
            metrics = [worker.metrics() for worker in self.workers]
            has_one_detector = sum(each["units:detector"] for each in metrics) == 1
            return has_one_detector and all(each["units"] and each["ready"] for each in metrics)

        wait_until(is_shared, "the workers to share the units")

    def publish_across_a_restart(self, pings, cut):
        """One worker takes the pings before row `cut` and stops. Gives the one that goes on."""
        self.publish([pings[:cut]])
        worker = self.start_thread({"input.idle_s": 3600})
        due_s = pings.time_us[cut] / 1e6 - 150
        wait_until(lambda: self.metrics()["tick_timestamp_seconds:detector"] > due_s, "the cut")
        worker.stop()
        self.publish([pings[cut:]])
        return self.start_thread()

    def wait_until_done(self, after_s=0, patience_s=PATIENCE_S):
        """Until the feed is silent and every stage is at the last tick, which this returns."""

        def last_tick_s():
            metrics = self.metrics()
            tick_s = metrics["tick_timestamp_seconds:ticks"]
            is_level = metrics["tick_timestamp_seconds:detector"] == tick_s > after_s
            return metrics["feed_silent"] == 1 and is_level and int(tick_s)

        return wait_until(last_tick_s, "the last tick", patience_s)

    def replayed(self, batches, last_tick_s):
        """What `replay` gives through that tick."""
        return [
            event.to_json(self.name)
            for step in Engine(self.settings, Selection()).run(batches)
            if step.tick and step.tick.time_s <= last_tick_s
            for event in step.events
        ]

    def differences(self, expected):
        """The numbers of events lost, and of events repeated or changed."""
        wanted, found = Counter(expected), Counter(self.messages())
        return (wanted - found).total(), (found - wanted).total()


class _HttpWorker:
    def get(self, path):
        """The status and the text, or 0 if nothing answers."""
        try:
            with _direct.open(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metrics(self):
        """Each series as `name:label`, and each name's total, without the common prefix."""
        self.check()
        values = Counter()
        for family in text_string_to_metric_families(self.get("/metrics")[1]):
            for sample in family.samples:
                name = sample.name.removeprefix("stream_engine_")
                for key in {name, ":".join([name, *sample.labels.values()])}:
                    values[key] += sample.value
        return values

    def wait_until_ready(self, patience_s=PATIENCE_S):
        wait_until(lambda: self.check() or self.get("/readyz")[0] == 200, "readiness", patience_s)
        return self


class ThreadWorker(_HttpWorker):
    """Starts at once, since its kernels are loaded, and can be patched."""

    def __init__(self, pipeline, changes, options):
        self.port, self._error = free_port(), None
        settings = load_settings(None, pipeline.overrides(changes | {"http.port": self.port}))
        self._worker, self._loop = Worker(settings, **options), asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._worker.run())
        except Exception as error:
            self._error = error

    def check(self):
        if self._error:
            raise self._error

    def failure(self):
        """Waits for the error that stops it."""
        error, self._error = wait_until(lambda: self._error, "the worker to fail"), None
        return str(error)

    def stop(self):
        self.discard()
        assert not self._thread.is_alive()
        self.check()

    def discard(self):
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._worker.stop)
        self._thread.join(PATIENCE_S)


class ProcessWorker(_HttpWorker):
    """`stream-engine run`, as a user starts it."""

    def __init__(self, pipeline, arguments, options):
        self.port, self._ended = free_port(), False
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        command = [*COMMAND, "run", *arguments, *pipeline.options({"http.port": self.port})]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **options)

    @property
    def log(self):
        return self._log.read_text()

    def check(self):
        assert self._ended or self.process.poll() is None, self.log

    def stop(self, number=signal.SIGTERM):
        self._ended = True
        self.process.send_signal(number)
        return self.process.wait(PATIENCE_S)

    def kill(self):
        self.stop(signal.SIGKILL)

    def discard(self):
        self.kill()
        self._folder.cleanup()
