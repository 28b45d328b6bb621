"""docker-compose.yml without Docker: the same commands, settings and files, on loopback ports."""

import json
import os
import signal
import subprocess
import urllib.parse
import urllib.request

import yaml

from scripts.kafka_broker import free_port
from tests.deploy.tools import DEPLOY, compose_services, require
from tests.support.command import COMMAND
from tests.support.kafka import PATIENCE_S, unique_name, wait_until

_ADDRESSES = {
    "worker-1": "worker-1:9464",
    "worker-2": "worker-2:9464",
    "alerts": "alerts:9474",
    "export": "export:9484",
    "alertmanager": "alertmanager:9093",
    "prometheus": "prometheus:9090",
}
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Stack:
    def __init__(self, bootstrap, postgis, folder):
        self.name, self.services = unique_name(), compose_services()
        self._prometheus = require("prometheus")
        self._alertmanager = require("prometheus-alertmanager", "alertmanager")
        self._bootstrap, self._folder, self._processes = bootstrap, folder, {}
        self.database = postgis.url(postgis.new_database())
        self._ports = {service: free_port() for service in _ADDRESSES}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for service in list(self._processes):
            self.stop(service, signal.SIGKILL)

    def start(self, service, *arguments, settings=None):
        """One of the services that run our image."""
        port = self._ports.get(service, 0)
        values = {"name": self.name, "kafka.input_topic": f"{self.name}-pings"}
        values |= {"http.port": port, "alerts.port": port, "export.port": port}
        values |= {"kafka.session_timeout_s": 6}
        options = [f"--set={key}={value}" for key, value in (values | (settings or {})).items()]
        declared = json.loads(self._localise(json.dumps(self.services[service]["environment"])))
        command = [*COMMAND, *self.services[service]["command"], *map(str, arguments), *options]
        return self._spawn(service, command, os.environ | declared)

    def start_prometheus(self):
        config = yaml.safe_load(self._localise((DEPLOY / "prometheus/prometheus.yml").read_text()))
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        storage = f"--storage.tsdb.path={self._folder / 'prometheus'}"
        self._start_server("prometheus", [self._prometheus, storage], config)

    def start_alertmanager(self, webhook_url):
        config = yaml.safe_load((DEPLOY / "alertmanager/alertmanager.yml").read_text())
        for receiver in config["receivers"]:
            receiver["webhook_configs"] = [{"url": f"{webhook_url}/{receiver['name']}"}]
        config["templates"] = [str(DEPLOY / "alertmanager" / name) for name in config["templates"]]
        flags = [f for f in self.services["alertmanager"]["command"] if f.startswith("--cluster")]
        storage = f"--storage.path={self._folder / 'alertmanager'}"
        self._start_server("alertmanager", [self._alertmanager, storage, *flags], config)

    def stop(self, service, number=signal.SIGTERM):
        process = self._processes.pop(service)
        process.send_signal(number)
        return process.wait(PATIENCE_S)

    def is_healthy(self, service):
        """Asks for what its health check asks for."""
        check = " ".join(self.services[service]["healthcheck"]["test"])
        port = _ADDRESSES[service].partition(":")[2]
        try:
            self.get(service, check.split(f"http://127.0.0.1:{port}")[1].rstrip("')"))
        except OSError:
            return False
        return True

    def wait_for(self, condition, what, patience_s=PATIENCE_S):
        def checked():
            for service, process in self._processes.items():
                assert not process.poll(), (self._folder / f"{service}.log").read_text()
            return condition()

        return wait_until(checked, what, patience_s)

    def get(self, service, path, headers=None):
        url = f"http://127.0.0.1:{self._ports[service]}{path}"
        with _direct.open(urllib.request.Request(url, headers=headers or {}), timeout=30) as answer:
            return answer.read()

    def ask_prometheus(self, path, **parameters):
        query = urllib.parse.urlencode(parameters)
        return json.loads(self.get("prometheus", f"/api/v1/{path}?{query}"))["data"]

    def _localise(self, text):
        for service, address in _ADDRESSES.items():
            text = text.replace(address, f"127.0.0.1:{self._ports[service]}")
        text = text.replace("postgis:5432/stream_engine", self.database.partition("@")[2])
        return text.replace("kafka:19092", self._bootstrap)

    def _start_server(self, service, command, config):
        path = self._folder / f"{service}.yml"
        path.write_text(yaml.safe_dump(config))
        listen = f"--web.listen-address=127.0.0.1:{self._ports[service]}"
        self._spawn(service, [*command, f"--config.file={path}", listen], None)
        self.wait_for(lambda: self.is_healthy(service), service)

    def _spawn(self, service, command, environment):
        with (self._folder / f"{service}.log").open("ab") as log:
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        self._processes[service] = process
        return process
