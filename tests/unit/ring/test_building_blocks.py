"""Names, merges and tokens."""

import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning.naming import named
from services.cassandra.planning.operations.form import balanced_tokens
from shared.api import kinds
from shared.api.k8ssandra import Cassandra
from shared.api.labels import OWNER_UID
from shared.api.merging import converge, overlay, replacing, with_user_metadata
from shared.api.names import child_name
from shared.api.objects import annotations_of
from shared.api.steps import Create
from tests.unit.ring.world import scenes, specs
from tests.unit.ring.world.store import merge_patch

repeatable = settings(derandomize=True, database=None, deadline=None, max_examples=60)
keys = st.sampled_from("abc")
maps = st.dictionaries(keys, st.recursive(st.integers(0, 2), lambda s: st.dictionaries(keys, s)))
OWNER = {"metadata": {"uid": "owner"}}


@pytest.mark.parametrize(
    ("parts", "name"),
    [
        (("shop", "dc1", "rack1"), "shop-dc1-rack1"),
        (("shop", "DC_1"), "shop-dc-1-5daabe47"),
        (("9lives", "dc1"), "c-9lives-dc1-07f35c86"),
    ],
)
def test_names_never_change_between_releases(parts, name):
    assert child_name(*parts) == name


@repeatable
@given(st.lists(st.text(min_size=1, max_size=80), min_size=1, max_size=3), st.integers(20, 63))
def test_any_name_becomes_legal(parts, limit):
    name = child_name(*parts, limit=limit)
    assert len(name) <= limit
    assert re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", name)


def test_names_that_tidy_alike_stay_apart():
    racks = ["r-1", "R-1", "r_1", "r.1", "x" * 70 + "a", "x" * 70 + "b"]
    assert len({child_name("shop", rack) for rack in racks}) == len(racks)


def test_a_later_collision_renames_nothing():
    def with_datacenters(record, *datacenters):
        spec = Cassandra.model_validate(specs.cluster(*datacenters)["cassandra"])
        return named(record, spec, Snapshot(None, {"metadata": {"name": "shop"}}, ""))

    first, second = specs.datacenter("x-y", 1, ["z"]), specs.datacenter("x", 1, ["y-z"])
    record = with_datacenters(with_datacenters(scenes.ready().record, first), first, second)
    assert record.datacenters["x-y"].racks == {"z": "shop-x-y-z"}
    assert record.datacenters["x"].racks["y-z"] != "shop-x-y-z"


@pytest.mark.parametrize(
    ("base", "changes", "merged"),
    [
        ({"a": {"b": 1}}, {"a": {"c": 2}}, {"a": {"b": 1, "c": 2}}),
        ({"a": 1, "b": 2}, {"a": None, "c": None}, {"b": 2}),
        ({"a": 1}, {"a": {"b": None, "c": 1}}, {"a": {"c": 1}}),
        ({"args": ["x"]}, {"args": ["y"]}, {"args": ["y"]}),
        (
            {"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]},
            {"env": [{"name": "C"}, {"name": "A", "value": "2"}]},
            {"env": [{"name": "A", "value": "2"}, {"name": "B", "value": "1"}, {"name": "C"}]},
        ),
        ({"env": [{"name": "A"}]}, {"env": ["no key"]}, {"env": ["no key"]}),
    ],
)
def test_overlay(base, changes, merged):
    before = repr(base)
    assert overlay(base, changes) == merged
    assert repr(base) == before


@repeatable
@given(maps, maps)
def test_replacing_gives_exactly_what_is_wanted(current, wanted):
    assert merge_patch(current, replacing(current, wanted)) == wanted


def service(labels=None, **spec):
    return with_user_metadata({"metadata": {"name": "s"}, "spec": spec}, labels or {}, {})


def stored(obj, uid="owner", **metadata):
    marks = {"annotations": {OWNER_UID: uid}, "ownerReferences": [{"uid": uid, "controller": True}]}
    return merge_patch(obj, {"metadata": marks | metadata, "spec": {"filled": "in"}})


def test_converge_creates_what_is_missing():
    assert converge(kinds.SERVICE, service(), None, OWNER) == (Create(kinds.SERVICE, service()),)


def test_converge_leaves_what_others_added_and_what_is_going():
    assert converge(kinds.SERVICE, service(port=1), stored(service(port=1)), OWNER) == ()
    going = stored(service(port=2), deletionTimestamp="now")
    assert converge(kinds.SERVICE, service(port=1), going, OWNER) == ()


def test_converge_patches_only_the_drift():
    (patch,) = converge(kinds.SERVICE, service(a=1, b=1), stored(service(a=1, b=2)), OWNER)
    assert patch.changes == {"spec": {"b": 1}}


def test_converge_adopts_without_changing():
    (patch,) = converge(kinds.SERVICE, service(), stored(service(), uid="earlier"), OWNER)
    assert patch.changes == {}


def test_converge_removes_a_users_label_and_keeps_another_tools():
    current = stored(service({"mine": "1"}), labels={"theirs": "1"})
    (patch,) = converge(kinds.SERVICE, service(), current, OWNER)
    after = merge_patch(current, patch.changes)
    assert after["metadata"]["labels"] == {"theirs": "1"}
    assert converge(kinds.SERVICE, service(), after, OWNER) == ()


@pytest.mark.parametrize(("peers", "per_node"), [(1, 1), (3, 16), (7, 4), (1000, 16)])
def test_tokens_are_evenly_spaced_and_peers_take_turns(peers, per_node):
    owners = {t: peer for peer in range(peers) for t in balanced_tokens(peer, peers, per_node, 5)}
    tokens = sorted(owners)
    assert [owners[token] for token in tokens] == list(range(peers)) * per_node
    assert -(2**63) < tokens[0] <= tokens[-1] < 2**63
    gaps = [after - before for before, after in pairwise([*tokens, tokens[0] + 2**64])]
    assert max(gaps) - min(gaps) <= 1


def test_initial_members_of_equal_datacenters_share_no_token_and_racks_alternate():
    world = scenes.ready(specs.datacenter("dc1", 4, "ab"), specs.datacenter("dc2", 4, "ab"))
    owners = {
        token: name
        for name, process in world.cassandra.processes.items()
        for token in process.permit.tokens
    }
    assert len(owners) == 8 * 16
    racks = [owners[token].split("-")[2] for token in sorted(owners) if "dc1" in owners[token]]
    assert racks == ["a", "b"] * 32


def test_a_users_annotation_cannot_ask_for_another_stamp():
    wanted = with_user_metadata(service(), {}, {OWNER_UID: "other", "team": "one"})
    assert OWNER_UID not in annotations_of(wanted)
