"""Plays a file of pings as a GTFS-Realtime feed, to try `stream-engine publish URL` on.

    python examples/gtfs_server.py pings.csv

Each answer has every vehicle's latest ping, as a real feed has. The pings keep their own times.
"""

import argparse
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
from google.transit import gtfs_realtime_pb2 as gtfs

from stream_engine.configuration import load_settings
from stream_engine.core.pings import Pings
from stream_engine.core.times import US_PER_S
from stream_engine.feeds.files import open_files


def snapshot(pings: Pings, now_s: int) -> bytes:
    """Of pings in time order."""
    stop = int(np.searchsorted(pings.time_us, now_s * US_PER_S, side="right"))
    latest = pings[stop - 1 - np.unique(pings.key[:stop][::-1], return_index=True)[1]]
    routes = latest.attribute("route" if "route" in latest.attributes else "line")
    feed = gtfs.FeedMessage(header={"gtfs_realtime_version": "2.0", "timestamp": now_s})
    for row, name in enumerate(latest.id):
        vehicle = feed.entity.add(id=str(row)).vehicle
        vehicle.vehicle.id, vehicle.trip.route_id = name.decode(), routes[row].decode()
        vehicle.timestamp = latest.time_us[row] // US_PER_S
        vehicle.position.longitude, vehicle.position.latitude = latest.lon[row], latest.lat[row]
    return feed.SerializeToString()


def play(pings: Pings, port: int, speed: float) -> HTTPServer:
    # A recording may begin with a few stale pings from weeks before.
    start_s, began_s = pings.time_us[len(pings) // 5] / US_PER_S, time.monotonic()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = snapshot(pings, int(start_s + speed * (time.monotonic() - began_s)))
            self.send_response(200)
            self.send_header("Content-Type", "application/x-protobuf")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return HTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--config", type=Path, help="Settings that say how to read the file.")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--speed", type=float, default=1, help="Times real time.")
    options = parser.parse_args()
    with open_files([options.file], load_settings(options.config).input) as file:
        server = play(Pings.concat(list(file.batches())), options.port, options.speed)
    print(f"Playing at http://127.0.0.1:{server.server_port}/vehicle-positions", flush=True)
    server.serve_forever()
