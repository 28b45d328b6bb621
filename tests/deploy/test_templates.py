"""An alert on its way through the real Alertmanager, to a receiver that stands for Slack."""

import asyncio
import subprocess

import yaml

from scripts.kafka_broker import free_port
from stream_engine.alerts.attempt import attempt, open_session
from stream_engine.alerts.hooks import make_hook
from stream_engine.alerts.presentation import Presentation
from stream_engine.alerts.settings import HookSettings
from tests.alerts.stage import Receiver, incident
from tests.alerts.test_wording import paged
from tests.deploy.tools import DEPLOY, require
from tests.support.kafka import wait_until


def test_slack_gets_the_sentence_as_text_and_the_link(tmp_path):
    async def is_taken():
        async with open_session() as session:
            return not (await attempt(session, hook, notices)).problem

    script = paged(incident("started", zone="<!channel> & co", shared={"a.b c": "<x>"}))
    notices, address = list(script.state.outbox["ops"].values()), f"127.0.0.1:{free_port()}"
    settings = HookSettings(type="alertmanager", url=f"http://{address}")
    hook = make_hook("ops", settings, "city", Presentation("https://map.example.org/"))
    config = yaml.safe_load((DEPLOY / "alertmanager/alertmanager.yml").read_text())
    config["templates"] = [str(DEPLOY / "alertmanager" / name) for name in config["templates"]]
    with Receiver() as receiver:
        config["receivers"][0]["slack_configs"] = [{"api_url": receiver.url, "channel": "#ops"}]
        (tmp_path / "config.yml").write_text(yaml.safe_dump(config))
        options = [f"--config.file={tmp_path}/config.yml", f"--storage.path={tmp_path}"]
        options += [f"--web.listen-address={address}", "--cluster.listen-address="]
        program = require("prometheus-alertmanager", "alertmanager")
        with subprocess.Popen([program, *options]) as server:
            try:
                wait_until(lambda: asyncio.run(is_taken()), "Alertmanager")
                request, *_ = wait_until(lambda: receiver.requests, "the message")
            finally:
                server.kill()
    (message,) = request.json["attachments"]
    assert "(mostly a.b c &lt;x&gt;) in &lt;!channel&gt; &amp; co" in message["text"]
    assert "<!channel>" not in repr(message)
    assert message["title_link"].startswith("https://map.example.org/#incident=incident-1&time=")
