"""However events are mistreated on the way, a cache ends at the truth and never goes back."""

from dataclasses import replace

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from shared.api.kinds import CONFIG_MAP, RING_TASK
from shared.api.labels import CLUSTER
from shared.api.objects import Key, name_of
from shared.bus import subjects
from shared.bus.cache import Cache
from shared.bus.connection import BusError, Epoch, Stored
from shared.bus.envelopes import Listed, ResourceEnvelope
from shared.bus.feed import Cursor, Gap

EPOCH = Epoch("one")
NAMES, CLUSTERS = ("a", "b.c", "d"), ("shop", "mail")


def event(name, version, cluster="shop", epoch=EPOCH):
    """No cluster makes a tombstone."""
    key = Key("ns", name)
    metadata = {"namespace": "ns", "name": name, "resourceVersion": str(version)}
    obj = cluster and {"metadata": metadata | {"labels": {CLUSTER: cluster}}}
    envelope = ResourceEnvelope(epoch.id, "ConfigMap", key, "uid", version, 0, obj)
    return Stored(subjects.resource("ConfigMap", key), version, {}, envelope.encode())


def marker(version, namespace="", epoch=EPOCH, kind="ConfigMap"):
    listed = Listed(epoch=epoch.id, kind=kind, namespace=namespace, version=version)
    return Stored(subjects.listed(kind, namespace), version, {}, listed.encode())


def load(cache, *messages, epoch=EPOCH):
    cache.begin(epoch)
    for message in messages:
        cache.receive(message)
    cache.drained()
    return cache


def new_cache(kind=CONFIG_MAP):
    cache = Cache()
    cache.track([kind])
    return cache


def names(cache):
    return [name_of(each) for each in cache.list(CONFIG_MAP)]


def assert_shows(cache, changes):
    truth = {name: (version, cluster) for version, (name, cluster) in enumerate(changes, 2)}
    for cluster in CLUSTERS:
        found = cache.of_cluster(CONFIG_MAP, "ns", cluster)
        assert {name_of(each): int(each["metadata"]["resourceVersion"]) for each in found} == {
            name: version for name, (version, at) in truth.items() if at == cluster
        }
    assert names(cache) == sorted(name for name, (_, cluster) in truth.items() if cluster)


changes = st.lists(
    st.tuples(st.sampled_from(NAMES), st.sampled_from((*CLUSTERS, None))), min_size=1, max_size=20
)


@seed(1)
@settings(max_examples=200, deadline=None, database=None)
@given(changes, st.data())
def test_duplicated_and_reordered_events_converge(changes, data):
    events = [event(name, version, at) for version, (name, at) in enumerate(changes, 2)]
    again = data.draw(st.lists(st.sampled_from(events), max_size=10))
    cache = load(new_cache(), marker(1))
    reached = dict.fromkeys(NAMES, 0)
    for message in data.draw(st.permutations(events + again)):
        cache.receive(message)
        for name in NAMES:
            version = cache.version(CONFIG_MAP, Key("ns", name))
            assert version >= reached[name]
            reached[name] = version
    assert_shows(cache, changes)


@seed(2)
@settings(max_examples=300, deadline=None, database=None)
@given(changes, st.data())
def test_a_lossy_consumer_converges_by_reloading(changes, data):
    """The stream keeps a subject's last message and purges tombstones; the wire is unreliable."""
    cache = load(new_cache(), marker(1))
    stream, tombstones, sent = {marker(1).subject: marker(1)}, set(), []
    for version, (name, cluster) in enumerate(changes, 2):
        sent.append(message := event(name, version, cluster))
        stream.pop(message.subject, None)
        stream[message.subject] = message
        (tombstones.discard if cluster else tombstones.add)(message.subject)
        if data.draw(st.integers(0, 4)) == 0:
            sent.append(marker(version))
            for subject in (*tombstones, sent[-1].subject):
                stream.pop(subject, None)
            stream[sent[-1].subject] = sent[-1]
    wire = list(enumerate(sent, 1))
    for fault in data.draw(st.lists(st.sampled_from(["drop", "repeat", "move"]), max_size=3)):
        if wire:
            taken = wire.pop(data.draw(st.integers(0, len(wire) - 1)))
            for _ in range({"drop": 0, "move": 1, "repeat": 2}[fault]):
                wire.insert(data.draw(st.integers(0, len(wire))), taken)
    cursor = Cursor(cache.receive, cache.drained)
    try:
        for position, message in wire:
            cursor.deliver(position, message, len(sent) - position)
        cursor.idle(len(sent))
    except Gap as gap:
        cache.interrupted(gap)
        assert not cache.synced
        load(cache, *stream.values())
    assert cache.synced
    assert_shows(cache, changes)


def test_a_marker_counts_only_once_the_consumer_has_drained():
    cache = load(new_cache())
    cursor = Cursor(cache.receive, cache.drained)
    cursor.deliver(1, marker(5), pending=1)
    assert not cache.synced
    cursor.deliver(2, event("replaced", 6), pending=0)
    assert cache.synced
    assert names(cache) == ["replaced"]


@pytest.mark.parametrize(
    "sign", [lambda cursor: cursor.deliver(1, event("a", 7), 0), lambda cursor: cursor.idle(0)]
)
def test_a_consumer_that_nats_has_made_anew_is_noticed(sign):
    cache = load(new_cache())
    cursor = Cursor(cache.receive, cache.drained)
    cursor.deliver(1, marker(5), pending=0)
    with pytest.raises(Gap, match="went back"):
        sign(cursor)


def test_every_namespace_must_be_listed():
    epoch = Epoch("one", ("ns", "other"))
    cache = load(new_cache(), marker(5, "ns"), epoch=epoch)
    assert "ConfigMap in other" in cache.problem
    assert load(cache, marker(5, "ns"), marker(5, "other"), epoch=epoch).synced


def test_the_marker_stands_in_for_a_dropped_tombstone():
    cache = load(new_cache(), event("a", 3, None), marker(5))
    cache.receive(event("a", 2))
    assert names(cache) == []


def test_a_stream_that_lost_its_tail_takes_nothing_back():
    cache = load(new_cache(), event("a", 2), marker(3), event("a", 4, None), event("b", 5))
    assert names(load(cache, event("a", 2), marker(3))) == ["b"]


def test_a_new_epoch_replaces_everything_but_only_when_whole():
    cache, second = load(new_cache(), event("a", 90), event("b", 91), marker(99)), Epoch("two")
    cache.interrupted(BusError("the epoch has ended"))
    load(cache, event("a", 2, epoch=second), epoch=second)
    assert (cache.synced, names(cache)) == (False, ["a", "b"])
    cache.receive(event("from-the-first", 92))
    cache.receive(marker(3, epoch=second))
    cache.drained()
    assert (cache.synced, names(cache)) == (True, ["a"])
    assert cache.version(CONFIG_MAP, Key("ns", "a")) == 3


def test_our_own_kinds_belong_to_the_cluster_in_their_spec():
    task = {"metadata": {"namespace": "ns", "name": "repair"}, "spec": {"cluster": "shop"}}
    envelope = ResourceEnvelope("one", "RingTask", Key("ns", "repair"), "uid", 2, 1, task)
    message = replace(event("repair", 2), data=envelope.encode())
    cache = load(new_cache(RING_TASK), message, marker(3, kind="RingTask"))
    assert cache.of_cluster(RING_TASK, "ns", "shop") == [task]


def test_an_untracked_kind_is_an_error_and_not_an_empty_answer():
    with pytest.raises(LookupError, match="watches"):
        new_cache().list(RING_TASK)
