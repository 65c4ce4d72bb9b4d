"""Subjects and envelopes are read by other releases. A sample here may gain a field, no more."""

import json

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from shared.api.objects import Key
from shared.api.report import Report, State
from shared.bus import subjects
from shared.bus.envelopes import Heartbeat, Listed, ReportEnvelope, ResourceEnvelope, Unreadable

KEY = Key("prod", "shop.eu")
GOLDEN = [
    (
        ResourceEnvelope("e", "Pod", KEY, "u", 7, 2, {"metadata": {}}),
        '{"format":1,"epoch":"e","kind":"Pod","namespace":"prod","name":"shop.eu","uid":"u",'
        '"resourceVersion":"7","generation":2,"object":{"metadata":{}},"oversized":false}',
    ),
    (
        ResourceEnvelope("e", "Node", Key("", "n"), "u", 8, 0, None),
        '{"format":1,"epoch":"e","kind":"Node","namespace":"","name":"n","uid":"u",'
        '"resourceVersion":"8","generation":0,"object":null,"oversized":false}',
    ),
    (
        Listed(epoch="e", kind="Pod", namespace="", version=9, label="l", doubted=True),
        '{"format":1,"epoch":"e","kind":"Pod","namespace":"","version":9,"label":"l",'
        '"doubted":true}',
    ),
    (
        ReportEnvelope(
            component="cassandra",
            namespace="prod",
            name="shop",
            uid="u",
            generation=2,
            instance="i",
            sequence=3,
            report=Report(state=State.READY, reason="Ready", message="Up."),
        ),
        '{"format":1,"component":"cassandra","namespace":"prod","name":"shop","uid":"u",'
        '"generation":2,"instance":"i","sequence":3,'
        '"report":{"state":"Ready","reason":"Ready","message":"Up."}}',
    ),
    (Heartbeat(service="watcher", instance="i"), '{"format":1,"service":"watcher","instance":"i"}'),
]
each_sample = pytest.mark.parametrize(("envelope", "sample"), GOLDEN)


@each_sample
def test_golden_samples(envelope, sample):
    decode = type(envelope).decode
    assert decode(sample.encode()) == decode(envelope.encode()) == envelope
    assert json.loads(envelope.encode()).keys() == json.loads(sample).keys()
    assert decode(json.dumps(json.loads(sample) | {"addedLater": 1}).encode()) == envelope


def test_a_marker_from_a_release_that_knew_no_doubt_is_trusted():
    released = b'{"format":1,"epoch":"e","kind":"Pod","namespace":"","version":9,"label":"l"}'
    expected = Listed(epoch="e", kind="Pod", namespace="", version=9, label="l", doubted=False)
    assert Listed.decode(released) == expected


@each_sample
def test_anything_else_is_unreadable(envelope, sample):
    for data in (sample.replace('"format":1', '"format":2'), '{"format":1}', "[]", sample[:-5]):
        with pytest.raises(Unreadable):
            type(envelope).decode(data.encode())


def test_golden_subjects():
    assert subjects.resource("Pod", KEY) == "ringkeeper.resource.pod.prod.shop%2Eeu"
    assert subjects.resource("Node", Key("", "n")) == "ringkeeper.resource.node._.n"
    assert subjects.listed("Pod", "") == "ringkeeper.listed.pod._"
    assert subjects.report("cassandra", KEY) == "ringkeeper.report.cassandra.prod.shop%2Eeu"


@seed(3)
@given(st.text("a_.*> %2E\n", max_size=6), st.text(min_size=1, max_size=12))
def test_any_name_is_one_literal_token(namespace, name):
    subject = subjects.resource("Pod", Key(namespace, name))
    assert subject.count(".") == 4
    assert not set(subject) & set("*> \t\r\n")
    assert subjects.key_in(subject) == (namespace, name)
