"""Settings that running members take without a restart."""

import pytest

from services.cassandra.model.commands import SetLive
from services.cassandra.model.intent import intent_of
from shared.api import kinds, node
from shared.api.objects import annotations_of
from tests.unit.ring.world import scenes, specs
from tests.unit.ring.world.scenes import A, B, C


def settings(world, **keys):
    scenes.edit(world, config={"cassandraYaml": keys})


def calls(world, passes=12):
    found = (scenes.commands(scenes.run(world, 1), SetLive) for _ in range(passes))
    return [each for each in found if each]


def written(world, pod=A):
    return annotations_of(world.store.get(kinds.POD, pod)).get(node.LIVE_SETTINGS)


def test_one_member_takes_a_timeout_and_then_the_rest_do():
    world = scenes.ready()
    before = scenes.pod_uids(world)
    settings(world, read_request_timeout_in_ms=7000)
    first, rest = calls(world)
    assert [[each.pod for each in turn] for turn in (first, rest)] == [[A], [B, C]]
    assert first[0].values == {"read_request_timeout": 7000}
    assert scenes.restarted(world.settle(), before) == []
    assert written(world) == 'read_request_timeout: "7s"\n# logLevels\n'
    assert not world.report.warnings
    template = world.store.get(kinds.STATEFUL_SET, "shop-dc1-b")["spec"]["template"]
    assert intent_of(template).cassandra_yaml == {"read_request_timeout": "7s"}


def test_a_key_that_is_taken_out_gets_its_default_in_the_releases_own_spelling():
    config = {"cassandraYaml": {"stream_throughput_outbound_megabits_per_sec": 400}}
    world = scenes.ready(version="4.0.17", config=config)
    settings(world, stream_throughput_outbound_megabits_per_sec=None)
    assert calls(world)[0][0].values == {"stream_throughput_outbound": 200}
    assert written(world).startswith("stream_throughput_outbound_megabits_per_sec: 200\n")


def test_both_thresholds_of_a_guardrail_are_set_and_a_logger_is_let_go():
    world = scenes.ready(config={"logLevels": {"org.apache.cassandra.gms": "DEBUG"}})
    scenes.edit(world, config={"logLevels": {"org.apache.cassandra.gms": None, "ROOT": "WARN"}})
    settings(world, tables_fail_threshold=50)
    command = calls(world)[0][0]
    assert command.values == {"tables_warn_threshold": -1, "tables_fail_threshold": 50}
    assert command.log_levels == {"org.apache.cassandra.gms": "", "ROOT": "WARN"}


@pytest.mark.parametrize(
    "keys",
    [
        {"concurrent_reads": 64},
        {"compaction_throughput": "1500KiB/s"},
        {"phi_convict_threshold": 20},
        {"concurrent_compactors": 1, "concurrent_validations": 2},
    ],
    ids=["no setter", "not a whole unit", "only a start refuses it", "depends on another key"],
)
def test_what_cannot_be_set_live_takes_a_restart(keys):
    world = scenes.ready()
    settings(world, **keys)
    steps = scenes.run(world, 40)
    assert (scenes.commands(steps, SetLive), scenes.evicted(steps)) == ([], [A, B, C])


def test_a_pod_with_the_old_allow_list_is_restarted_instead():
    world = scenes.ready()
    scenes.as_format_1(world)
    settings(world, read_request_timeout="7s")
    steps = scenes.run(world, 40)
    assert (scenes.commands(steps, SetLive), scenes.evicted(steps)) == ([], [A, B, C])


def test_a_refused_value_stops_at_the_first_member_and_is_written_nowhere():
    world = scenes.ready()
    before = scenes.pod_uids(world)
    settings(world, concurrent_compactors=0)
    assert {each.pod for turn in calls(world, 20) for each in turn} == {A}
    assert (world.report.reason, written(world)) == ("SettingRefused", None)
    assert "concurrent_compactors" not in str(world.store.all(kinds.STATEFUL_SET))
    settings(world, concurrent_compactors=None)
    assert scenes.restarted(world.settle(), before) == []


def test_a_value_is_set_back_if_the_spec_was_reverted_while_it_was_being_set():
    world = scenes.ready()
    settings(world, read_request_timeout="7s")
    world.run_until(lambda plan: scenes.commands(plan.steps, SetLive))
    world.tick()
    world.jobs.forget()
    settings(world, read_request_timeout=None)
    assert world.settle().cassandra.processes[A].live_values == {"read_request_timeout": 5000}


def test_a_setting_waits_neither_for_a_join_nor_for_a_window(monkeypatch):
    world = scenes.ready()
    scenes.edit_top(world, maintenanceWindows=[{"cron": "0 2 1 6 *", "duration": "1h"}])
    monkeypatch.setattr(world.cassandra, "_finish_joining", lambda process: None)
    scenes.resize(world, 4)
    world.run_until(lambda _: world.cassandra.moving())
    settings(world, stream_throughput_outbound="100MiB/s")
    assert {each.pod for turn in calls(world) for each in turn} == {A, B, C, scenes.FOURTH}


def test_logins_read_one_replica_only_while_a_datacenter_has_two_that_are_whole():
    def reads_one():
        return [intent_of(pod).auth_reads_one for pod in world.store.all(kinds.POD).values()]

    world = scenes.ready(specs.datacenter(size=1))
    scenes.resize(world, 2)
    world.run_until(lambda _: any(reads_one()))
    assert world.cassandra.keyspaces["system_auth"].replicas == {"dc1": 2}
    assert not world.cassandra.auth_needs_repair
    before = scenes.pod_uids(world.settle())
    assert reads_one() == [True, True]
    scenes.resize(world, 3)
    assert (scenes.restarted(world.settle(), before), reads_one()) == ([], [False] * 3)


def test_a_member_is_not_told_how_to_read_logins_before_it_has_joined(monkeypatch):
    world, lost = scenes.ready(specs.datacenter(size=2, racks="a")), "shop-dc1-a-1"
    scenes.keep_down(world, lost)
    scenes.run(world, 8)
    monkeypatch.setattr(world.cassandra, "_finish_joining", lambda process: None)
    world.add_task("removenode", pod=lost)
    assert {each.pod for turn in calls(world, 60) for each in turn} == {A}
    assert world.cassandra.moving()
    monkeypatch.undo()
    world.settle()
