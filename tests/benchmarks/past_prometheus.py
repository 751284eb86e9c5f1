"""A real Prometheus that is taken through hours of the past in minutes.

Samples go in by remote write. Each rule is asked as a query at the time at which it is due, and its answer is written
back, as Prometheus's own rule manager does. So the storage and the engine that counts the samples read are real.
"""

import functools
import http.client
import json
import re
import struct
import urllib.parse

from tools.programs import program
from tools.servers import _Server

_STALE = struct.pack("<Q", 0x7FF0000000000002)


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


@functools.cache
def _labels(pairs):
    return b"".join(_field(1, _field(1, name.encode()) + _field(2, value.encode())) for name, value in pairs)


@functools.cache
def _parsed(text, target):
    labels = {"__name__": text.partition("{")[0], **dict(re.findall(r'(\w+)="([^"]*)"', text)), **dict(target)}
    return tuple(sorted(labels.items()))


class PastPrometheus(_Server):
    def __init__(self, folder):
        (folder / "prometheus.yml").write_text("{}")
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.enable-remote-write-receiver"]
        super().__init__([program("prometheus"), *flags], folder, None)
        self._connection = http.client.HTTPConnection(self.address, timeout=120)
        self._last = {}  # the series that each target or rule gave last time
        self.samples_read = 0

    def stop(self, grace=10):
        self._connection.close()
        super().stop(grace)

    @property
    def active_series(self):
        """Those that have a value now."""
        return sum(map(len, self._last.values()))

    def all_series(self):
        return int(self._request("GET", "/api/v1/status/tsdb")["headStats"]["numSeries"])

    def query(self, expr, at):
        body = urllib.parse.urlencode({"query": expr, "time": at, "stats": "all"})
        data = self._request("POST", "/api/v1/query", body, {"Content-Type": "application/x-www-form-urlencoded"})
        self.samples_read += data["stats"]["samples"]["totalQueryableSamples"]
        return [(row["metric"], float(row["value"][1])) for row in data["result"]]

    def scrape(self, page, at, **target):
        pairs = tuple(target.items())
        self._write(pairs, {_parsed(text, pairs): value for text, value in page.items()}, at)

    def evaluate(self, rule, at):
        """An alert gets one series while its query has an answer, with no wait."""
        rows = self.query(rule["expr"], at)
        name = {"__name__": rule["record"]} if "record" in rule else {"__name__": "ALERTS", "alertname": rule["alert"]}
        own = rule.get("labels", {}) | name
        self._write(id(rule), {tuple(sorted((labels | own).items())): value for labels, value in rows}, at)
        return rows

    def _write(self, source, values, at):
        samples = dict.fromkeys(self._last.get(source, ()), _STALE)
        samples |= {labels: struct.pack("<d", value) for labels, value in values.items()}
        self._last[source] = values.keys()
        if samples:
            when = b"\x10" + _varint(at * 1000)
            body = b"".join(
                _field(1, _labels(labels) + _field(2, b"\x09" + value + when)) for labels, value in samples.items()
            )
            # Snappy, as one literal.
            self._request(
                "POST", "/api/v1/write", _varint(len(body)) + b"\xfc" + struct.pack("<I", len(body) - 1) + body
            )

    def _request(self, method, path, body=None, headers=None):
        self._connection.request(method, path, body, headers or {})
        answer = self._connection.getresponse()
        text = answer.read()
        assert answer.status < 300, text
        return json.loads(text)["data"] if text else None
