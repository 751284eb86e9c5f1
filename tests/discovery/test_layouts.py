"""Every runtime's layout, side by side on one node."""

import pytest

from tests.discovery.agreement import agreed
from tests.discovery.engine_host import running_host
from tests.discovery.node import Node, id_of, ids, uid_of
from tests.support.exporter import cli
from tests.support.tree import NEVER_RAN, cpu_stat
from tools.waiting import eventually

SCOPE, CRIO_SCOPE = "cri-containerd-{id}.scope", "crio-{id}.scope"
BURSTABLE_SLICES = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{u_id}.slice"
KIND_SLICES = BURSTABLE_SLICES.replace("kubepods", "kubelet-kubepods")
# A pod's cgroup, its containers' names, and their runtime.
PODS = {
    "guaranteed": ("kubepods/pod{uid}", "{id}", "containerd"),
    "burstable": ("kubepods/burstable/pod{uid}", "{id}", "containerd"),
    "besteffort": ("kubepods/besteffort/pod{uid}", "{id}", "containerd"),
    "systemd-guaranteed": ("kubepods.slice/kubepods-pod{u_id}.slice", SCOPE, "containerd"),
    "systemd-burstable": (BURSTABLE_SLICES, SCOPE, "containerd"),
    "systemd-besteffort": (BURSTABLE_SLICES.replace("burstable", "besteffort"), SCOPE, "containerd"),
    "crio": ("kubepods/burstable/pod{uid}", "crio-{id}", "cri-o"),
    "crio-systemd": ("kubepods.slice/kubepods-pod{u_id}.slice", CRIO_SCOPE, "cri-o"),
    "cri-dockerd": ("kubepods.slice/kubepods-pod{u_id}.slice", "docker-{id}.scope", "docker"),
    "kind": ("kubelet/kubepods/besteffort/pod{uid}", "{id}", "containerd"),
    "kind-systemd": (f"kubelet.slice/{KIND_SLICES}", SCOPE, "containerd"),
    "k3s": ("system.slice/k3s.service/kubepods/burstable/pod{uid}", "{id}", "containerd"),
    "static": ("kubepods/pod{hash}", "{id}", "containerd"),
}
USER = "user.slice/user-1000.slice/user@1000.service"
CONTAINERS = {
    "docker": "docker/{id}",
    "docker-systemd": "system.slice/docker-{id}.scope",
    "docker-rootless": USER + "/user.slice/docker-{id}.scope",
    "docker-in-a-slice": "ci.slice/ci-jobs.slice/docker-{id}.scope",
    "podman": "libpod_parent/libpod-{id}",
    "podman-pod": f"libpod_parent/{'f' * 64}/libpod-{{id}}",
    "podman-systemd": "machine.slice/libpod-{id}.scope",
    "podman-systemd-pod": f"machine.slice/machine-libpod_pod_{'f' * 64}.slice/libpod-{{id}}.scope",
    "podman-rootless": USER + "/user.slice/libpod-{id}.scope",
    "podman-quadlet": "system.slice/web.service/libpod-payload-{id}",
    "podman-quadlet-rootless": USER + "/app.slice/web.service/libpod-payload-{id}",
}
BYSTANDERS = (
    "init.scope",
    "system.slice/docker.service",
    "system.slice/containerd.service",
    "docker/buildkit",
    "libpod_parent/conmon",
    f"machine.slice/libpod-conmon-{'e' * 64}.scope",
    f"{USER}/user.slice/podman-pause-1f.scope",
    f"{USER}/app.slice/editor.service",
)


def lay_out(node, wave):
    for name, (pod, container, runtime) in PODS.items():
        uid, container_id = uid_of(wave + name), id_of(wave + name)
        folder = pod.format(uid=uid, u_id=uid.replace("-", "_"), hash=uid.replace("-", ""))
        node.tree.add(f"{folder}/{container.format(id=id_of(f'pause of {wave}{name}'))}")
        node.tree.add(f"{folder}/{container.format(id=container_id)}/container", {})
        node.tree.write(f"{folder}/{container.format(id=container_id)}", {"memory.max": 1 << 29})
        if runtime == "cri-o":
            node.tree.add(f"{folder}/{container.format(id=f'conmon-{container_id}')}")
        (node.links / f"{name}-{wave}_team_main-{container_id}.log").symlink_to("/nowhere")
    for name, path in CONTAINERS.items():
        node.tree.add(f"{path.format(id=id_of(wave + name))}/container")


def expected(wave, *kinds):
    pods = [f"{name}-{wave}.main" for name in PODS if "kubernetes" in kinds]
    return pods + [id_of(wave + name)[:12] for name in CONTAINERS if name.startswith(kinds)]


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    lay_out(node, "old")
    for path in BYSTANDERS:
        node.tree.add(path)
    return node


def test_auto_finds_each_container_once_whether_it_is_older_or_newer_than_the_exporter(node):
    everything = ("kubernetes", "docker", "podman")
    with node.serve("--discover", "auto", "--discover", "docker") as exporter:
        assert ids(exporter) == sorted(expected("old", *everything))
        lay_out(node, "new")
        eventually(lambda: ids(exporter) == sorted(expected("old", *everything) + expected("new", *everything)))
        scrape = exporter.scrape()
    for name, (_, _, runtime) in PODS.items():
        wanted = {"runtime": runtime, "namespace": "team", "pod": f"{name}-new", "container": "main"}
        assert scrape.value("sandbox_info", sandbox=f"{name}-new.main", owner="team", workload="main", **wanted) == 1
    for name in CONTAINERS:
        runtime = name.partition("-")[0]
        assert scrape.value("sandbox_info", sandbox=id_of(f"new{name}")[:12], runtime=runtime, workload=runtime) == 1
    assert scrape.total("sandbox_fleet_running") == 2 * (len(PODS) + len(CONTAINERS))


@pytest.mark.parametrize("kind", ["kubernetes", "docker", "podman"])
def test_one_runtime_leaves_the_others_alone(node, kind):
    with node.serve("--discover", kind.title()) as exporter:
        assert ids(exporter) == sorted(expected("old", kind))


def test_the_limits_and_throttling_of_cruns_child_are_the_sandboxs(tmp_path):
    node, scope, name = Node(tmp_path), f"machine.slice/libpod-{id_of('crun')}.scope", id_of("crun")[:12]
    node.tree.add(scope, {"cpu.stat": cpu_stat(3)})
    with node.serve("--discover=podman") as exporter:
        limits = {"cpu.max": "50000 100000", "memory.max": 1 << 28, "pids.max": 50}
        node.tree.add(f"{scope}/container", {**limits, "cpu.stat": cpu_stat(2, throttled=7)})
        assert exporter.scrape().value("sandbox_cpu_throttled_seconds_total", sandbox=name) == 7
        node.tree.remove(f"{scope}/container")
        node.tree.end(scope)
        record = exporter.ended(name)
    assert [record["size"][key] for key in ("cpu", "memory_bytes", "pids")] == [0.5, 1 << 28, 50]
    assert (record["usage"]["cpu_seconds"], record["usage"]["cpu_throttled_seconds"]) == (3, 7)


def test_a_pod_whose_containers_are_in_containerds_own_service(tmp_path):
    node = Node(tmp_path)
    with node.serve("--discover=auto") as exporter:
        for name in ("one", "two"):
            pod = f"kubepods-burstable-pod{uid_of(name).replace('-', '_')}.slice"
            node.tree.add(f"kubepods.slice/kubepods-burstable.slice/{pod}", NEVER_RAN)
            for container in ("pause", "main"):
                node.tree.add(f"system.slice/containerd.service/{pod}:cri-containerd:{id_of(name + container)}")
            (node.links / f"{name}_team_main-{id_of(name + 'main')}.log").touch()
        eventually(lambda: ids(exporter) == ["one.main", "two.main"])
        node.tree.oom(f"system.slice/containerd.service/{pod}:cri-containerd:{id_of('twomain')}")
        assert agreed(exporter, "two.main")["reason"] == "OOMKilled"


@pytest.mark.parametrize("folder", ["system.slice/system.slice:docker:", "docker/buildkit/"])
def test_a_step_of_an_image_build(tmp_path, folder):
    step = "f5lxx1zz5pnorynqglhzmsp33"
    with running_host(tmp_path) as host:
        host.tree.add(folder + step)
        assert host.exporter.running(step[:12], timeout=5)["workload"] == "buildkit"
        assert agreed(host.exporter, step[:12], lambda: host.tree.oom(folder + step))["reason"] == "OOMKilled"


def test_a_cluster_inside_a_container_is_counted_once(tmp_path):
    node = Node(tmp_path)
    inside = f"system.slice/docker-{id_of('kind')}.scope/kubelet.slice/kubelet-kubepods.slice"
    node.tree.add(f"{inside}/kubelet-kubepods-pod1.slice/{SCOPE.format(id=id_of('inner'))}")
    (node.links / f"inner_team_main-{id_of('inner')}.log").touch()
    with node.serve("--discover=auto") as outermost, node.serve("--discover=kubernetes") as pods:
        assert (ids(outermost), ids(pods)) == ([id_of("kind")[:12]], ["inner.main"])


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--discover=jobs/**"], "one * for each level"),
        (["--discover=docker", "--pod-uid=1"], "--discover kubernetes"),
        (["--discover=kubernetes", "--pod-uid="], "the pod's UID"),
        (["--discover=docker", "--namespace=a"], "--discover kubernetes"),
        (["--discover=docker", "--container=a"], "--docker.socket"),
        (["--discover=kubernetes", "--selector=a=b"], "service account"),
        (["--discover=kubernetes", "--selector=a!=b"], "KEY=VALUE"),
    ],
)
def test_flags_that_could_match_nothing_are_refused(tree, tmp_path, flags, says):
    places = ["--path.cgroupfs", tree.root, "--path.logs", tmp_path, "--state-dir", tmp_path / "state"]
    result = cli("serve", "--web.listen-address=127.0.0.1:0", *places, *flags)
    assert (result.returncode != 0, says in result.stderr, result.stderr.count("\n")) == (True, True, 1), result.stderr


def test_cgroup_v1_is_refused_in_one_line(tmp_path):
    for controller, file in (("memory", "memory.usage_in_bytes"), ("cpuacct", "cpuacct.usage")):
        (tmp_path / controller).mkdir()
        (tmp_path / controller / file).write_text("1\n")
    result = cli("serve", "--discover=auto", "--path.cgroupfs", tmp_path, "--state-dir", tmp_path / "state")
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    assert "needs cgroup v2" in line
    assert not (tmp_path / "state").exists()
