"""What Kubernetes refuses in the values that a spec passes on to other objects. Pure.

The CRDs do not state these rules: a resource that broke one is stored already, and must stay
readable.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

from shared.api.fault import Fault, shown
from shared.api.fields import Resources
from shared.api.quantity import amount

_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DOMAIN = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
LABEL_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DOMAIN}/)?{_WORD}")
LABEL_VALUE = re.compile(rf"({_WORD})?")
_OWN_RESOURCE = re.compile(r"cpu|memory|ephemeral-storage|hugepages-\w+")


def label_faults(labels: Mapping[str, str]) -> Iterator[Fault]:
    for key, value in labels.items():
        if not LABEL_KEY.fullmatch(key):
            yield Fault((key,), "is not a label's key, such as team or example.com/team")
        elif not LABEL_VALUE.fullmatch(value):
            yield Fault((key,), "takes up to 63 letters and digits, with . _ or - between them")


def annotation_faults(keys: Iterable[str]) -> Iterator[Fault]:
    for key in keys:
        if not LABEL_KEY.fullmatch(key.lower()):
            yield Fault((key,), "is not an annotation's key, such as example.com/a")


def name_faults(field: str, name: str | None) -> Iterator[Fault]:
    if name and not re.fullmatch(_DOMAIN, name):
        yield Fault((field,), f"{shown(name)} needs a letter or digit on both sides of each dot")


def size_faults(field: str, size: str | None) -> Iterator[Fault]:
    if size and not amount(size):
        yield Fault((field,), "must be above zero; remove it to have the default")


def resource_faults(resources: Resources | None) -> Iterator[Fault]:
    """With paths that begin at `resources`."""
    requests, limits = (resources.requests, resources.limits) if resources else ({}, {})
    for group, names in (("requests", requests), ("limits", limits)):
        for name in names:
            if not (LABEL_KEY if "/" in name else _OWN_RESOURCE).fullmatch(name):
                message = "is not a resource, such as cpu, memory or example.com/gpu"
                yield Fault(("resources", group, name), message)
    for name, request in requests.items():
        if name in limits and amount(request) > amount(limits[name]):
            message = f"the {name} request {request} is above its limit"
            yield Fault(("resources", "requests", name), message)
