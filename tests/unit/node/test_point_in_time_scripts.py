"""The real point-in-time.sh and spool.sh, with a stand-in for Java."""

import os
import subprocess

import pytest

from services.cassandra.node.init import lay_down
from tests.unit.node.test_gate import SETTINGS, pod, pytestmark  # noqa: F401

ARCHIVING = SETTINGS.copy_with(archives=True)
# Like Cassandra, it deletes the segments that it has replayed.
REPLAYING = """#!/bin/bash
cd "$(dirname "$0")/.."
[[ -e broken ]] && exit 3
shopt -s nullglob
segments=({data,own}/commitlog/CommitLog-*.log)
[[ $* == *start_gossip=false* ]] && how=alone || how=joined
echo $how $(cat /dev/null "${segments[@]}") >>starts
rm -f "${segments[@]}"
[[ $how == joined ]] && touch arguments
exec sleep 60
"""


def spool(pod, name):  # noqa: F811
    segment = pod.write(f"data/commitlog/CommitLog-7-{name}.log", "writes")
    path = {"PATH": f"{pod.root}/bin:{os.environ['PATH']}"}
    subprocess.run(["bash", pod.root / "runtime/spool.sh", segment], env=path, check=True)
    return sorted(each.name for each in (pod.root / "data/commitlog/spool").glob("Commit*"))


def test_a_timeline_lasts_until_a_start_without_archiving(pod):  # noqa: F811
    pod.become_member()
    timeline, seen = pod.root / "data/commitlog/spool/timeline", []
    for settings in (ARCHIVING, ARCHIVING, SETTINGS):
        pod.start(settings)
        pod.launched()
        is_set = (pod.root / "runtime/conf/commitlog_archiving.properties").exists()
        seen.append((is_set, timeline.exists() and timeline.read_text()))
        pod.stop()
    assert seen[0] == seen[1] and all(seen[0]) and seen[2] == (False, False)


@pytest.mark.parametrize(
    ("disk", "last"), [("9999999 9999999", ""), ("10 10", ".lost"), ("9999999 9", ".lost")]
)
def test_the_spool_never_fills_the_volume(pod, disk, last):  # noqa: F811
    lay_down(ARCHIVING, pod.layout)
    (pod.root / "data/commitlog/spool").mkdir(parents=True)
    pod.write("data/commitlog/spool/timeline", "first")
    pod.write("bin/df", f"#!/bin/sh\necho {disk}\n").chmod(0o755)
    found = [spool(pod, number) for number in (1, 2, 3)][-1]
    assert found == ["CommitLog-7-1.log", "CommitLog-7-2.log", f"CommitLog-7-3.log{last}"]


@pytest.mark.parametrize("own_volume", [None, True])
def test_the_schema_is_replayed_first_and_each_segment_once(pod, own_volume):  # noqa: F811
    pod.become_member()
    pod.write("bin/java", REPLAYING).chmod(0o755)
    (pod.root / "own").mkdir()
    for number, stage in enumerate(("schema", "rows")):
        (pod.root / f"data/commitlog/replay/{stage}").mkdir(parents=True)
        pod.write(f"data/commitlog/replay/{stage}/CommitLog-7-{number}.log", f"{stage}\n")

    def start():
        pod.start(ARCHIVING.copy_with(commit_log=own_volume), commit_log=pod.root / "own")

    broken = pod.write("broken", "")
    start()
    assert pod.gates[-1].wait(30) == 1 and "exited with code 3" in pod.log()
    broken.unlink()
    for _ in range(2):
        start()
        pod.launched()
        pod.stop()
    assert (pod.root / "starts").read_text() == "alone schema\njoined rows\njoined\n"
    assert not (pod.root / "data/commitlog/replay").exists()


def test_stale_files_go_between_the_two_jvms_and_only_then(pod):  # noqa: F811
    pod.become_member()
    building = """[[ $how == alone ]] && touch data/data/shop/items/.by_a
[[ $how == alone ]] && echo built >data/commitlog/CommitLog-7-9.log
ls -A data/data/shop/items >>starts
rm -f"""
    pod.write("bin/java", REPLAYING.replace("rm -f", building)).chmod(0o755)
    for folder in ("data/shop/items", "commitlog/replay/schema", "commitlog/replay/rows"):
        (pod.root / "data" / folder).mkdir(parents=True)
    pod.write("data/commitlog/replay/schema/CommitLog-7-0.log", "schema\n")
    pod.write("data/commitlog/replay/rows/CommitLog-7-1.log", "rows\n")
    pod.write("data/commitlog/replay/stale", "shop/*/.by_a\n")
    pod.start(ARCHIVING)
    pod.launched()
    pod.stop()
    pod.write("data/data/shop/items/.by_a", "")
    pod.start(ARCHIVING)
    pod.launched()
    starts = (pod.root / "starts").read_text().splitlines()
    assert starts == ["alone schema", ".by_a", "joined rows", "joined", ".by_a"]


def test_a_start_spools_no_segment_that_is_archived_already(pod):  # noqa: F811
    lay_down(ARCHIVING, pod.layout)
    (pod.root / "data/commitlog/spool").mkdir(parents=True)
    pod.write("data/commitlog/spool/timeline", "first")
    pod.write("data/commitlog/spool/closed", "2\n")
    assert [spool(pod, number) for number in (1, 2, 3)][-1] == ["CommitLog-7-3.log"]
