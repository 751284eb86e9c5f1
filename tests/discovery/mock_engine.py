"""The two routes of the Engine API that the exporter uses, on a Unix socket."""

import contextlib
import http.server
import json
import os
import socketserver
import threading
import time
import urllib.parse


class MockEngine:
    """Use it in a `with`. `stop()` and `start()` make an outage."""

    def __init__(self, path):
        self.socket = str(path)
        self.requests = []
        self._containers, self._events = {}, []
        self._changed = threading.Condition()
        self._server = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._server = socketserver.ThreadingUnixStreamServer(self.socket, _Handler)
        self._server.engine = self
        threading.Thread(target=self._server.serve_forever, args=[0.02]).start()

    def stop(self):
        with self._changed:
            server, self._server = self._server, None
            self._changed.notify_all()
        if server:
            server.shutdown()
            server.server_close()
            os.unlink(self.socket)

    def create(self, container_id, name, *, image="python:3.12", labels=None):
        listed = {"Id": container_id, "Names": [f"/{name}"], "Image": image, "Labels": labels, "Status": "Created"}
        self._containers[container_id] = listed | {"Created": int(time.time())}
        self.say(container_id, "create")

    def run(self, container_id, name, **details):
        self.create(container_id, name, **details)
        self.say(container_id, "start")

    def say(self, container_id, action, **attributes):
        listed = self._containers[container_id]
        exited = f"Exited ({attributes.get('exitCode')}) Less than a second ago"
        if status := {"start": "Up 1 second", "restore": "Up 1 second", "die": exited}.get(action):
            listed["Status"] = status
        attributes |= (listed["Labels"] or {}) | {"name": listed["Names"][0][1:], "image": listed["Image"]}
        actor = {"ID": container_id, "Attributes": attributes}
        with self._changed:
            self._events.append({"Type": "container", "Action": action, "Actor": actor, "timeNano": time.time_ns()})
            self._changed.notify_all()

    def die(self, container_id, exit_code):
        self.say(container_id, "die", exitCode=str(exit_code))

    def forget_events(self):
        """As an engine does when it is restarted."""
        self._events.clear()

    def answer(self, path, query):
        if path == "/containers/json":
            yield [each for each in self._containers.values() if "all" in query or each["Status"].startswith("Up")]
            return
        since, sent = int(query["since"].replace(".", "")), 0
        while self._server:
            with self._changed:
                self._changed.wait_for(lambda sent=sent: len(self._events) > sent or not self._server)
                news, sent = self._events[sent:], len(self._events)
            yield from (event for event in news if event["timeNano"] >= since)


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        with contextlib.suppress(OSError):
            self.send_response(200)
            self.end_headers()
            for message in self.server.engine.answer(url.path, dict(urllib.parse.parse_qsl(url.query))):
                self.wfile.write(json.dumps(message).encode() + b"\n")

    def log_request(self, *_):
        self.server.engine.requests.append((self.command, urllib.parse.urlsplit(self.path).path))

    def log_message(self, *_):
        pass
