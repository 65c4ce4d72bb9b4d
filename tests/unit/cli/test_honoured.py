"""What would be ignored, overridden or refused later is refused by `validate`, at its own line."""

import textwrap

import pytest

from services.cassandra.config import jvm
from services.cli.manifests import load

HEAD = """\
apiVersion: k8ssandra.k8ssandra.io/v1alpha1
kind: K8ssandra
metadata: {name: shop}
spec:
  cassandra:
    version: VERSION
"""
ONE_DATACENTER = "datacenters: [{name: dc1, size: 3}]\n"


@pytest.fixture
def check(tmp_path):
    """Gives the text of each problem's line, and its message."""

    def check(cassandra, version="5.0.6", spec=""):
        cassandra = textwrap.dedent(cassandra)
        cassandra = cassandra if "datacenters" in cassandra else ONE_DATACENTER + cassandra
        text = HEAD.replace("VERSION", version) + textwrap.indent(cassandra, "    ")
        text += "\n" + textwrap.indent(textwrap.dedent(spec), "  ")
        (path := tmp_path / "shop.yaml").write_text(text)
        problems = load([str(path)]).problems
        return [(text.splitlines()[each.line - 1].strip(), each.message) for each in problems]

    return check


def below(*parents, lines):
    opening = "".join(f"{'  ' * depth}{name}:\n" for depth, name in enumerate(parents))
    return opening + "".join(f"{'  ' * len(parents)}{line}\n" for line in lines)


def options(*each):
    return below("config", "jvmOptions", "additionalOptions", lines=[f"- {o}" for o in each])


def container(*lines, name="cassandra"):
    item = [f"- name: {name}", *(f"  {line}" for line in lines)]
    return below("podTemplate", "spec", "containers", lines=item)


def pod(*lines):
    return below("podTemplate", "spec", lines=lines)


def test_each_mistake_in_a_pasted_file_is_on_its_own_line(check):
    wrong = {
        "cluster_name: Test Cluster": "or write shop",
        "num_tokens: 256": "or write 16",
        "listen_address: localhost": "is set by Ringkeeper",
        "concurrent_reads: lots": "a whole number",
        "concurent_writes: 8": "did you mean concurrent_writes?",
        "write_request_timeout_in_ms: 9999999999999999999": "less than",
        "  enabeld: true": "did you mean enabled?",
    }
    right = ["hints_flush_period: 10s", "authenticator: PasswordAuthenticator"]
    *top, nested = wrong
    lines = [*right, *top, "audit_logging_options:", nested]
    found = check(below("config", "cassandraYaml", lines=lines))
    assert [line for line, _ in found] == [line.strip() for line in wrong]
    assert all(words in message for (_, message), words in zip(found, wrong.values(), strict=True))


def test_a_mistake_is_at_the_level_that_has_it(check):
    found = check("""\
        config:
          cassandraYaml:
            audit_logging_options: {enabled: maybe}
          jvmOptions: {additionalOptions: [-Xmx4g]}
        datacenters:
          - name: dc1
            size: 3
            racks:
              - name: a
              - name: b
                resources: {limits: {memory: 2Gi}}
                config:
                  cassandraYaml:
                    audit_logging_options: {block: true}
                    enable_sasi_indexes: 7
        """)
    assert [line for line, _ in found] == [
        "audit_logging_options: {enabled: maybe}",
        "jvmOptions: {additionalOptions: [-Xmx4g]}",
        "enable_sasi_indexes: 7",
    ]


def test_our_own_values_may_be_restated(check):
    restated = [
        "cluster_name: shop",
        "num_tokens: 16",
        "authenticator: {class_name: org.apache.cassandra.auth.PasswordAuthenticator}",
        "endpoint_snitch: GossipingPropertyFileSnitch",
        "start_native_transport: true",
        "data_file_directories: [/var/lib/cassandra/data]",
    ]
    assert check(below("config", "cassandraYaml", lines=restated)) == []
    without_logins = below("config", "cassandraYaml", lines=restated) + "auth: {enabled: false}"
    assert ["or write AllowAllAuthenticator" in each for _, each in check(without_logins)] == [True]


def test_a_null_that_kubectl_would_drop_says_what_to_write(check):
    key = "index_summary_resize_interval"
    ((line, message),) = check(below("config", "cassandraYaml", lines=[f"{key}: null"]))
    assert (line, "write -1" in message) == (f"{key}: null", True)
    assert check(below("config", "cassandraYaml", lines=[f"{key}: -1", "key_cache_size:"])) == []


@pytest.mark.parametrize(
    ("version", "given", "words"),
    [
        ("5.0.6", ["-ea", "-XX:+UseConcMarkSweepGC"], "not an option of Java 17"),
        ("4.1.10", ["-XX:+UseZGC"], "needs -XX:+UnlockExperimentalVMOptions before it"),
        ("4.0.17", ["-XX:+PrintGCDateStamps"], "use -Xlog"),
        ("5.0.6", ["-XX:MaxGCPauseMilis=100"], "did you mean MaxGCPauseMillis?"),
        ("5.0.6", ["-XX:+MaxGCPauseMillis"], "takes a value"),
        ("5.0.6", ["-XX:G1ReservePercent=90"], "from 0 to 50"),
        ("4.1.10", ["-XX:G1ReservePercent=20"], "add -XX:+UseG1GC"),
        ("5.0.6", ["-XX:+UseSerialGC", "-XX:+UseParallelGC"], "a second collector"),
        ("5.0.6", ["-XX:MaxRAMPercentage=70"], "use heapSize"),
        ("5.0.6", ["-Xmx64G"], "below the memory limit of 2048Mi"),
        ("5.0.6", ["-XX:MaxHeapSize=2g"], "below the memory limit"),
        ("5.0.6", ["-Xms1500m"], "above the heap of 1024Mi"),
        ("5.0.6", ["-Xmx1Gi"], "such as 512m"),
        ("5.0.6", ["-Da=1 -Db=2"], "an item of its own"),
        ("5.0.6", ["-jar"], "remove it"),
        ("5.0.6", ["--add-opens java.base/java.io=ALL-UNNAMED"], "join them with ="),
    ],
)
def test_a_jvm_option_that_java_would_refuse_or_ignore(check, version, given, words):
    ((line, message),) = check("resources: {limits: {memory: 2Gi}}\n" + options(*given), version)
    assert line == f"- {given[-1]}"
    assert words in message


def test_an_option_that_a_later_one_overrides(check):
    ((line, message),) = check(options("-Dteam=a", "-Dteam=hunter2"))
    assert (line, message) == ("- -Dteam=a", "-Dteam is overridden by a later option; keep one.")


def test_options_that_work_are_valid(check):
    assert check(options("-XX:+UnlockExperimentalVMOptions", "-XX:+UseZGC"), "4.1.10") == []
    assert check(options("-XX:+UseG1GC", "-XX:G1ReservePercent=20", "-Xmx4g"), "4.1.10") == []
    assert check(options("-XX:+IgnoreUnrecognizedVMOptions", "-XX:+UseLSE")) == []
    assert check("image: example.com/fork:5\n" + options("-XX:+UseConcMarkSweepGC")) == []


def test_a_large_heap_gets_g1_unless_cms_is_asked_for():
    def collector(heap_gib, *user):
        return jvm.collectors(jvm.options("4.1.10", heap_mib=heap_gib * 1024, cores=8, user=user))

    assert collector(31) == collector(1, "-Xmx31g") == ["G1"]
    kept = collector(12), collector(31, "-XX:+UseConcMarkSweepGC"), collector(31, "-Xmn4g")
    assert kept == (["ConcMarkSweep"],) * 3


def variable(name, value):
    return container("env:", "- {name: TZ, value: UTC}", f"- {{name: {name}, value: '{value}'}}")


# The fault is on the last line of each.
PODS = {
    "a number for a list": (pod("initContainers: 5"), "takes a list, not 5"),
    "a container of another operator": (pod("initContainers:", "- name: theirs"), "an image"),
    "a sidecar that is off": (container(name="medusa"), "an image"),
    "a misspelt field": (pod("tolerashuns: []"), "did you mean tolerations?"),
    "a wrong word": (pod("tolerations:", "- {key: a, effect: noSchedule}"), "one of NoSchedule"),
    "a missing field": (
        pod("topologySpreadConstraints:", "- {maxSkew: 1, topologyKey: a}"),
        "required",
    ),
    "an unquoted number": (container("env:", "- name: A", "  value: 1"), "in quotes"),
    "a size": (container("resources:", "  limits: {memory: 4GB}"), "a quantity"),
    "a limit below our request": (container("resources: {limits: {cpu: 100m}}"), "above its limit"),
    "a limit below the heap": (
        container("resources: {requests: {memory: 1Gi}, limits: {memory: 1Gi}}"),
        "above heapSize",
    ),
    "a mount of nothing": (container("volumeMounts:", "- {name: x, mountPath: /x}"), "no volume"),
    "our volume": (pod("volumes:", "- {name: tmp, hostPath: {path: /t}}"), "another name"),
    "the claim's name": (pod("volumes:", "- {name: data, emptyDir: {}}"), "use storage"),
    "our port": (container("ports: [{name: cql, containerPort: 9142}]"), "cannot be moved"),
    "a host name": (pod("hostname: db"), "the StatefulSet sets it"),
    "arguments": (container("args: [-Dx=1]"), "use config.jvmOptions"),
    "our label": (
        below("podTemplate", "metadata", "labels", lines=["a: b", "ringkeeper.dev/rack: z"]),
        "is set by Ringkeeper",
    ),
    "an ambient mesh": (
        below("podTemplate", "metadata", "labels", lines=["istio.io/dataplane-mode: ambient"]),
        "is set by Ringkeeper",
    ),
    "a label's value": (below("podTemplate", "metadata", "labels", lines=["a: b c"]), "letters"),
    "our variable": (variable("POD_IP", "10.0.0.1"), "both value and valueFrom"),
    "the image's heap": (variable("MAX_HEAP_SIZE", "8G"), "use heapSize"),
    "the image's options": (variable("JVM_OPTS", "-Da=b"), "use config.jvmOptions"),
    "an overridden heap": (variable("JAVA_TOOL_OPTIONS", "-Xmx8g"), "move it to config.jvmOptions"),
    "a second collector": (variable("_JAVA_OPTIONS", "-XX:+UseSerialGC"), "move it to"),
    "an unknown flag": (variable("JDK_JAVA_OPTIONS", "-XX:+Turbo"), "not an option of Java 17"),
    "a debugger": (variable("JAVA_TOOL_OPTIONS", "-Xrunjdwp:server=y"), "opens a debugger"),
}


@pytest.mark.parametrize(("text", "words"), PODS.values(), ids=list(PODS))
def test_a_pod_that_would_be_refused_or_not_honoured(check, text, words):
    ((line, message),) = check(text)
    assert line == text.splitlines()[-1].strip()
    assert words in message


def test_pods_that_work_are_valid(check):
    anti = "{requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}"
    for text in (
        pod("hostNetwork: true", f"affinity: {{podAntiAffinity: {anti}}}"),
        pod("securityContext: {runAsUser: null}", "initContainers: [{name: ringkeeper-init}]"),
        container(
            "image: log:1", "env:", "volumeMounts: [{name: data, mountPath: /d}]", name="log"
        ),
        variable("JDK_JAVA_OPTIONS", "--add-opens java.base/java.io=ALL-UNNAMED -Da=b"),
        """\
        podTemplate: {spec: {tolerations: [], containers: [{name: log, image: log}]}}
        datacenters:
          - {name: dc1, size: 1, podTemplate: {spec: {tolerations: [], containers: [{name: log}]}}}
        """,
    ):
        assert check(text) == []
    assert check(container("env: []", name="medusa"), spec="medusa: {enabled: true}") == []


def test_schedules_and_the_pods_of_components(check):
    found = check(
        "",
        spec="""\
        maintenanceWindows:
          - duration: 1h
            cron: 0 2 30 2 *
        medusa:
          enabled: true
          schedules:
            - name: nightly
              cron: 0 2 * * *
              timeZone: Europe/Pariss
        reaper:
          podTemplate:
            spec:
              nodeSelecter: {a: b}
        """,
    )
    expected = ["cron: 0 2 30 2 *", "timeZone: Europe/Pariss", "nodeSelecter: {a: b}"]
    assert [line for line, _ in found] == expected
