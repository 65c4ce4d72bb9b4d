"""What Kubernetes says of a pod."""

from shared.api.objects import Obj, condition_of, has_condition, is_deleting

_FAILED_WAITS = {
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
}
_LAST_WORDS = 300  # characters


def address_of(pod: Obj) -> str | None:
    return (pod.get("status") or {}).get("podIP") or None


def whereabouts(pod: Obj) -> Obj:
    """As much of a pod as it takes to reach it, for whoever keeps many."""
    kept = {"metadata": ("namespace", "name", "uid"), "spec": ("nodeName",), "status": ("podIP",)}
    return {
        part: {field: value for field in fields if (value := pod.get(part, {}).get(field))}
        for part, fields in kept.items()
    }


def is_ready(pod: Obj) -> bool:
    return has_condition(pod, "Ready") and not is_deleting(pod)


def has_terminated(pod: Obj) -> bool:
    return (pod.get("status") or {}).get("phase") in ("Failed", "Succeeded")


def unschedulable_reason(pod: Obj) -> str | None:
    condition = condition_of(pod, "PodScheduled")
    if condition and condition["status"] == "False" and condition.get("reason") == "Unschedulable":
        return str(condition.get("message", "")).partition(" preemption:")[0].rstrip("., ")
    return None


def failure_of(pod: Obj) -> str | None:
    """Why a pod's containers do not stay up, in their own last words where they left any."""
    if has_condition(pod, "Ready"):
        return None
    status = pod.get("status") or {}
    for each in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        state = each.get("state", {})
        ended = state.get("terminated") or each.get("lastState", {}).get("terminated") or {}
        waiting = state.get("waiting", {})
        finished_well = "terminated" in state and not ended.get("exitCode")
        crashed = bool(ended.get("exitCode")) and not each.get("ready") and not finished_well
        # One crash followed by a new start may be a blip; a second is a loop.
        if crashed and ("running" not in state or each.get("restartCount", 0) > 1):
            words = _last_words(ended.get("message", ""))
            return f"container {each['name']} exited with code {ended['exitCode']}: {words}"
        if waiting.get("reason") in _FAILED_WAITS:
            detail = waiting.get("message") or waiting["reason"]
            return f"container {each['name']} cannot start: {detail}"
    return None


def _last_words(message: str) -> str:
    text = " ".join(message.split())
    if len(text) <= _LAST_WORDS:
        return text
    return "… " + text[-_LAST_WORDS - 1 :].split(" ", 1)[-1]
