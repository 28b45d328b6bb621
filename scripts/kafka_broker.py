"""Runs a real Apache Kafka on loopback, without Docker. It needs Java 17 and Maven.

The jars come from Maven Central once, and stay in the user's cache folder. This file uses only the
standard library, so that it runs before anything is installed.
"""

import argparse
import base64
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

KAFKA_VERSION = "4.2.2"
"""4.3 and 4.4.0 can break a transaction in two (KAFKA-20734). test_replication.py shows it."""
START_TIMEOUT_S = 180

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
_JAVA_OPTIONS = (
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",  # Starts sooner, and leaves the cores to the engine.
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
_STARTED = "Kafka Server started"
_PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.num.partitions": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "log.cleaner.dedupe.buffer.size": str(16 << 20),
    "log.cleaner.backoff.ms": "1000",
    # After a kill, the node waits this long for its own old session to end.
    "broker.session.timeout.ms": "4000",
    "broker.heartbeat.interval.ms": "500",
}


class BrokerError(Exception):
    pass


class Node(NamedTuple):
    """A broker's place in its cluster. Each is a controller too."""

    number: int
    controller_ports: Sequence[int]
    cluster_id: str


def missing_programs() -> list[str]:
    needed = ["java"] if _jar_folder().exists() else ["java", "mvn"]
    return [program for program in needed if not shutil.which(program)]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Broker:
    """Its data is in `folder`, and outlives `stop` and `kill`."""

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        *,
        secure_ports: Mapping[str, int] | None = None,
        properties: Mapping[str, str] | None = None,
        format_options: Sequence[str] = (),
        java_options: Sequence[str] = (),
        plugins: Sequence[Path] = (),
        node: Node | None = None,
    ) -> None:
        """`secure_ports` adds listeners by protocol, such as `SASL_SSL`. `plugins` are Java source
        files, such as a topic policy. Without `node`, the broker is a cluster of its own."""
        self._node = node = node or Node(1, [free_port()], _new_cluster_id())
        ports = {"PLAINTEXT": port or free_port(), **(secure_ports or {})}
        listeners = ",".join(f"{name}://127.0.0.1:{number}" for name, number in ports.items())
        controllers = {n: f"127.0.0.1:{p}" for n, p in enumerate(node.controller_ports, 1)}
        self.bootstrap = f"127.0.0.1:{ports['PLAINTEXT']}"
        self.log = folder / "broker.log"
        self._folder = folder
        self._process = None
        self._format_options = format_options
        self._java_options, self._plugins = java_options, plugins
        replicas = min(len(controllers), 3)
        self._properties = {
            **_PROPERTIES,
            "node.id": node.number,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": replicas // 2 + 1,
            "min.insync.replicas": replicas // 2 + 1,
            "listeners": f"{listeners},CONTROLLER://{controllers[node.number]}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in ports)]
            ),
            "controller.quorum.voters": ",".join(f"{n}@{at}" for n, at in controllers.items()),
            "log.dirs": (folder / "data").resolve().as_posix(),
            **(properties or {}),
        }

    def __enter__(self) -> "Broker":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        """Returns when the broker takes requests."""
        if missing := missing_programs():
            raise BrokerError(f"Kafka needs Java 17+ and Maven. Not found: {', '.join(missing)}.")
        classes = [str(_fetch_jars() / "*")]
        self._folder.mkdir(parents=True, exist_ok=True)
        if self._plugins:
            classes.append(str(self._folder / "plugins"))
            javac = ["javac", "-proc:none", "-cp", classes[0], "-d", classes[1]]
            _run([*javac, *map(str, self._plugins)], "compile the plugins")
        java = ["java", *_JAVA_OPTIONS, *self._java_options, "-cp", os.pathsep.join(classes)]
        config = self._folder / "server.properties"
        lines = "".join(f"{key}={value}\n" for key, value in self._properties.items())
        config.write_bytes(lines.encode("ascii", "backslashreplace").replace(b"\\x", b"\\u00"))
        if not (self._folder / "data" / "meta.properties").exists():
            cluster_id = self._node.cluster_id
            options = [f"--cluster-id={cluster_id}", f"--config={config}", *self._format_options]
            _run([*java, "kafka.tools.StorageTool", "format", *options], "format Kafka's storage")
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                [*java, "kafka.Kafka", str(config)], stdout=log, stderr=subprocess.STDOUT
            )
        try:
            self._wait_until_started()
        except BaseException:
            self.kill()
            raise

    def wait(self) -> int:
        return self._process.wait()

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _wait_until_started(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while _STARTED not in (output := self.log.read_text(errors="replace")):
            if "Address already in use" in output:
                raise BrokerError(f"Another program listens on {self.bootstrap}. Try --port.")
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise BrokerError(f"Kafka did not start:\n{output[-3000:]}")
            time.sleep(0.1)


@contextlib.contextmanager
def running_cluster(folder: Path, size: int) -> Iterator[list[Broker]]:
    """Its brokers' ids count from 1. Kafka's own topics have up to 3 replicas, of which most must
    take each write. Other topics have 1 unless their creator asks for more."""
    ports: set[int] = set()
    while len(ports) < 2 * size:
        ports.add(free_port())
    controller_ports, cluster_id = [ports.pop() for _ in range(size)], _new_cluster_id()
    brokers = [
        Broker(folder / f"broker-{n}", port, node=Node(n, controller_ports, cluster_id))
        for n, port in enumerate(ports, 1)
    ]
    try:
        with ThreadPoolExecutor(size) as pool:  # None is ready until most of them are up.
            list(pool.map(Broker.start, brokers))
        yield brokers
    finally:
        for broker in brokers:
            broker.kill()


def _new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def _jar_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "stream-engine" / f"kafka-{KAFKA_VERSION}"


def _fetch_jars() -> Path:
    jars = _jar_folder()
    if not jars.exists():
        print(f"Fetching Apache Kafka {KAFKA_VERSION} into {jars}", file=sys.stderr)
        jars.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=jars.parent) as work:
            pom, fetched = Path(work, "pom.xml"), Path(work, "jars")
            pom.write_text(_POM)
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={fetched}"]
            _run(["mvn", "--batch-mode", "--quiet", f"--file={pom}", *goal], "fetch Kafka")
            if not jars.exists():  # Another process may have been quicker.
                fetched.rename(jars)
    return jars


def _run(command: Sequence[str], purpose: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise BrokerError(f"Could not {purpose}:\n{(done.stdout + done.stderr)[-3000:]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--data", type=Path, help="keep the topics here, not in a temporary folder")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(KeyboardInterrupt):
        try:
            with Broker(arguments.data or Path(scratch), arguments.port) as broker:
                print(f"Kafka is ready on {broker.bootstrap}. Ctrl-C stops it.", file=sys.stderr)
                try:
                    broker.wait()
                finally:
                    broker.stop()
                sys.exit(f"Kafka ended:\n{broker.log.read_text(errors='replace')[-3000:]}")
        except BrokerError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
