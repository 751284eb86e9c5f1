import msgspec

from sandbox_exporter.config import Labels
from sandbox_exporter.runtimes import pod_watch
from sandbox_exporter.runtimes.naming import Policy, Selectors

# As kube-apiserver 1.34 sends it, once a minute.
BOOKMARK = b'{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"77"},"spec":{"containers":null},"status":{}}}'


def test_a_bookmark_moves_the_watch_on():
    policy = Policy(Labels(), Selectors())
    watch = pod_watch.PodWatch(server="", account="", node=None, namespace=None, only_pod=None, policy=policy)
    watch._on_event(msgspec.json.decode(BOOKMARK, type=pod_watch._Event))
    assert (watch._version, watch.pods.present) == ("77", {})
