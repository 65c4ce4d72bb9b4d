"""nodetool, logs and memberships on one ring, with a pod of the last release and one of this."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from services.lab.network import outside
from shared.api import node
from shared.api.objects import uid_of
from tests.support import data, memberships, release
from tests.support.cluster import Cluster, datacenter, quick_start
from tests.support.console import COMMAND, ringkeeper
from tests.support.in_pod import in_pod
from tests.support.reaper import reports

pytestmark = [pytest.mark.long, pytest.mark.exclusive, pytest.mark.timeout(900)]

SERVICES = ("watcher", "aggregator", "cassandra")
OLD, NEW = "demo-dc1-rack1-0", "demo-dc1-rack1-1"
STARTED = "Startup complete"
ODD_WORD = "a b&command=c+%41;$(id)'é"
SSTABLE = "$(ls /var/lib/cassandra/data/system/local-*/*-Data.db | head -n 1)"


@pytest.fixture(scope="module", autouse=True)
def _release_is_built(lab):
    with outside():
        release._helper_image(lab, (release._installation() / "venv/bin/python", "-I"))


@contextmanager
def following(lab, namespace, path):
    command = [*COMMAND, "logs", "demo", "-n", namespace, "--follow"]
    with path.open("w") as out:
        process = subprocess.Popen(command, env=os.environ | lab.environment(), stdout=out)
    try:
        yield lambda pod: [each for each in path.read_text().splitlines() if each.startswith(pod)]
    finally:
        process.terminate()
        process.wait()


def test_the_tools_of_a_dba(lab, kube, namespace, stack, tmp_path, subtests):
    def run(command, *arguments, **options):
        return ringkeeper(command, "demo", "-n", namespace, *arguments, lab=lab, **options)

    def restarts(pod):
        return cluster.pod(pod)["status"]["containerStatuses"][0]["restartCount"]

    manifest = quick_start(datacenters=[datacenter(size=2)])
    manifest["spec"]["reaper"] = {"enabled": True}  # so that JMX asks for a login
    cluster = Cluster(kube, namespace, timeout=400)
    with release.installed(stack):
        stack.start(*SERVICES)
        reports(cluster.apply(manifest), "cassandra", "Ready")
    stack.stop()
    stack.start(*SERVICES)

    with following(lab, namespace, tmp_path / "followed") as lines_of:
        cluster.until(lambda: lines_of(NEW))
        replaced = uid_of(cluster.pod(NEW))
        assert cluster.run_task("restart", pod=NEW)["phase"] == "Succeeded"
        reports(cluster, "cassandra", "Ready")
        assert uid_of(cluster.pod(NEW)) != replaced
        cluster.timeout = 60
        with subtests.test("following goes on in a new pod, and repeats nothing"):
            cluster.until(lambda: sum(STARTED in each for each in lines_of(NEW)) == 2)
            assert sum(STARTED in each for each in lines_of(OLD)) == 1

    with subtests.test("nodetool logs in on pods of both releases"):
        assert [node.pod_format(cluster.pod(each)) for each in (OLD, NEW)] == [1, 2]
        assert run("nodetool", "--all", "--", "status").stdout.count("\nUN  ") == 4
        with pytest.raises(AssertionError, match="Credentials required"):
            in_pod(lab, namespace, OLD, "nodetool", "status")
        for pod in (OLD, NEW):
            refused = run("nodetool", "--pod", pod, "--", ODD_WORD, expect=1)
            assert ODD_WORD in refused.stdout + refused.stderr

    with subtests.test("the offline tools read an SSTable"):
        for tool, words in (("sstablemetadata", "Minimum timestamp"), ("sstabledump", '"local"')):
            script = f"/opt/cassandra/tools/bin/{tool} {SSTABLE}"
            assert words in in_pod(lab, namespace, NEW, "bash", "-c", script)

    with subtests.test("logs are merged and filtered"):
        pods = [line.split()[0] for line in run("logs", "--tail", 5).stdout.splitlines()]
        assert sorted(pods) == [OLD] * 5 + [NEW] * 5
        assert NEW not in {
            line.split()[0] for line in run("logs", "--pod", OLD).stdout.splitlines()
        }
        assert "has restarted" in run("logs", "--previous", expect=1).stderr

    with subtests.test("memberships"):
        memberships.check_a_member_inherits_until_its_spec_says_otherwise(cluster)
        cluster.cql("CREATE ROLE warden", "GRANT ALTER ON ALL ROLES TO warden")
        data.role(cluster, "climber", memberOf=["warden"]).reports("MembershipRefused", "on roles")

    with subtests.test("the previous container's log"):
        # The container ends with Cassandra, and may take nodetool along.
        stop = [*COMMAND, "nodetool", "demo", "-n", namespace, "--pod", NEW, "--", "stopdaemon"]
        subprocess.run(stop, env=os.environ | lab.environment(), check=False)
        cluster.until(lambda: restarts(NEW) == 1)
        previous = run("logs", "--previous").stdout.splitlines()
        assert {line.split()[0] for line in previous} == {NEW}
        assert "Cassandra exited" in previous[-1]
