"""nginx on loopback, with the configuration that the manual gives."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from scripts.kafka_broker import free_port
from tests.support.kafka import wait_until

_MANUAL = Path(__file__).parents[2] / "docs/reference/http.md"


@contextmanager
def tls_proxy(upstream, prefix, folder):
    """Gives its URL. Its certificate is its own."""
    if not (nginx := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        refuse = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        refuse("No nginx on PATH. On Debian: apt-get install nginx-light.")
    port, (location,) = free_port(), re.findall(r"```nginx\n(.*?)```", _MANUAL.read_text(), re.S)
    location = location.replace("/buses/", prefix).replace("http://127.0.0.1:9464/", upstream)
    certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key -out cert"
    subprocess.run(["openssl", *certify.split()], cwd=folder, check=True, capture_output=True)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid pid; events {{}}
        http {{
            access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate cert; ssl_certificate_key key;
                {location}
            }}
        }}"""
    )

    def is_listening():
        with socket.socket() as probe:
            assert process.poll() is None
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until(is_listening, "nginx")
            yield f"https://127.0.0.1:{port}{prefix}"
        finally:
            process.terminate()
