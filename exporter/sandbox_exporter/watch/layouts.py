"""Where each runtime puts its sandboxes in the cgroup tree."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from sandbox_exporter.errors import UserError

Parts = tuple[str, ...]  # a path from the cgroup root

MAX_GLOB_DEPTH = 16
BUILD_STEP = "buildkit"  # the runtime of an image build's steps, which no engine lists
_PREFIX_DEPTH = 4  # kind, k3s and k3d put `kubepods` under up to this many folders
_ID = "([0-9a-f]{64})"
_POD = re.compile(r"(?:(?:.*-)?kubepods-(?:besteffort-|burstable-)?)?pod([-\w]+)(?:\.slice)?")
_POD_CONTAINER = re.compile(rf"(cri-containerd-|crio-|docker-|kata_)?{_ID}(?:\.scope)?")
# containerd with the cgroupfs driver, under a kubelet with the systemd one, puts all containers in its own service.
_FLAT_CONTAINER = re.compile(rf"(kubepods-(?:besteffort-|burstable-)?pod(\w+)\.slice:)cri-containerd:{_ID}")
_BUILD_STEP = re.compile(r"(?:docker/buildkit/|.*\.slice:docker:)([0-9a-z]{25})")
_POD_RUNTIMES = {"crio-": "cri-o", "docker-": "docker", "kata_": "kata"}


class Candidate(NamedTuple):
    """A cgroup that may be a sandbox. Whoever names it has the last word."""

    parts: Parts
    kind: Literal["folder", "container", "pod", "pod container"]
    runtime: str | None = None
    container_id: str | None = None
    pod_uid: str | None = None


class Match(NamedTuple):
    candidate: Candidate | None = None
    descend: bool = False


Layout = Callable[[Parts], Match]
SKIP, DESCEND = Match(), Match(descend=True)


def glob(pattern: Sequence[str], matches: Callable[[str, str], bool] = fnmatchcase) -> Layout:
    def classify(parts: Parts) -> Match:
        if len(parts) > len(pattern) or not all(map(matches, parts, pattern)):
            return SKIP
        return Match(Candidate(parts, "folder")) if len(parts) == len(pattern) else DESCEND

    return classify


def exactly(relative: str) -> Layout:
    return glob(relative.split("/"), str.__eq__)


def normal_uid(uid: str) -> str:
    """The systemd driver writes `_` for `-`."""
    return uid.strip().lower().replace("_", "-")


def pod_container(name: str) -> tuple[str, str] | None:
    """The runtime and the container's id, from the name of a cgroup in a pod's."""
    if flat := _FLAT_CONTAINER.fullmatch(name):
        return "containerd", flat[3]
    match = _POD_CONTAINER.fullmatch(name)
    return match and (_POD_RUNTIMES.get(match[1], "containerd"), match[2])


def flat_prefix(name: str) -> str:
    """How the names of a pod's containers begin, where they are not in the pod's cgroup. Otherwise it is empty."""
    return flat[1] if (flat := _FLAT_CONTAINER.fullmatch(name)) else ""


def kubernetes(only_pod: str | None = None) -> Layout:
    def classify(parts: Parts) -> Match:
        if parts and (flat := _FLAT_CONTAINER.fullmatch(parts[-1])):
            uid = normal_uid(flat[2])
            return (
                Match(Candidate(parts, "pod container", "containerd", flat[3], uid))
                if only_pod in (None, uid)
                else SKIP
            )
        top = next((depth for depth, part in enumerate(parts) if "kubepods" in part), None)
        if top is None:
            return DESCEND if len(parts) <= _PREFIX_DEPTH else SKIP
        for depth in range(top + 1, len(parts)):
            if pod := _POD.fullmatch(parts[depth]):
                uid = normal_uid(pod[1])
                if only_pod not in (None, uid):
                    return SKIP
                if depth == len(parts) - 1:
                    return Match(Candidate(parts, "pod", pod_uid=uid), descend=True)
                container = pod_container(parts[-1]) if depth == len(parts) - 2 else None
                return Match(Candidate(parts, "pod container", *container, uid)) if container else SKIP
        return DESCEND if len(parts) <= top + 2 else SKIP

    return classify


def _engine(runtime: str, *, container: str, home: str) -> Layout:
    """`container` and `home` match the last two parts of a container's path, and of a folder that may hold some."""
    is_container, is_home = re.compile(container), re.compile(rf"(?:.*/(?:.*\.slice|user@\d+\.service)|{home})")

    def classify(parts: Parts) -> Match:
        tail = "/".join(("", *parts)[-2:])
        if "kubepods" in tail:
            return SKIP
        if match := is_container.fullmatch(tail):
            return Match(Candidate(parts, "container", runtime, match[1]))
        return DESCEND if is_home.fullmatch(tail) else SKIP

    return classify


def _build_steps(parts: Parts) -> Match:
    if step := _BUILD_STEP.fullmatch("/".join(parts)):
        return Match(Candidate(parts, "container", BUILD_STEP, step[1]))
    return DESCEND if parts == ("docker", "buildkit") else SKIP


def from_flags(wanted: Sequence[str], pod_uid: str | None = None) -> Layout:
    """One layout from the values of `--discover`. The outermost match wins, so that nothing is counted twice."""
    runtimes = {
        "kubernetes": kubernetes(pod_uid and normal_uid(pod_uid)),
        "docker": _engine(
            "docker", container=rf"(?:docker/|.*/docker-|.*/[^/]*:docker:){_ID}(?:\.scope)?", home=".*/docker"
        ),
        "podman": _engine(
            "podman",
            container=rf".*/libpod-(?:payload-)?{_ID}(?:\.scope)?",
            home=r".*/libpod_parent|.*\.slice/.*\.service|libpod_parent/[0-9a-f]{64}",
        ),
    }
    names = {name.lower() for name in wanted}
    if pod_uid is not None and not (pod_uid and names == {"kubernetes"}):
        raise UserError("--pod-uid needs the pod's UID, and `--discover kubernetes` alone")
    layouts = [layout for name, layout in runtimes.items() if names & {name, "auto"}]
    layouts += [_build_steps] if names & {"docker", "auto"} else []
    layouts += [glob(_glob_parts(each)) for each in wanted if each.lower() not in {*runtimes, "auto"}]

    def classify(parts: Parts) -> Match:
        matches = [layout(parts) for layout in layouts]
        match = next((each for each in matches if each.candidate), None)
        return match or (DESCEND if DESCEND in matches else SKIP)

    return classify


def _glob_parts(pattern: str) -> list[str]:
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    if not parts or ".." in parts or "**" in parts or len(parts) > MAX_GLOB_DEPTH:
        raise UserError(
            f"--discover {pattern!r} is not kubernetes, docker, podman, auto, or a glob like 'jobs/*' "
            f"(under the cgroup root, up to {MAX_GLOB_DEPTH} levels, with one * for each level)"
        )
    return parts
