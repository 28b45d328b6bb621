"""A hook for trying alerts on one machine. It prints each one, and checks no signature.

Usage: python examples/webhook.py [PORT]
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Hook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(f"{alert['alert']}: {alert['summary']}", flush=True)
        self.send_response_only(204)
        self.end_headers()


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8000
    HTTPServer(("127.0.0.1", port), Hook).serve_forever()
