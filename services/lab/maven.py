"""Cassandra and its two Java agents, from Maven artifacts."""

import os
import re
import ssl
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

from services.lab import cache, tools
from services.lab.commands import run
from services.lab.errors import LabError

DEFAULT_CASSANDRA = "5.0.6"
PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
AGENTS = {
    "jolokia.jar": (
        "org.jolokia:jolokia-agent-jvm:2.2.9:jar:javaagent",
        "f5c4b31eeeb602888346ce7b545a885cb7caf932eff3b1b630e93cc720483429",
    ),
    "jmx-exporter.jar": (
        "io.prometheus.jmx:jmx_prometheus_javaagent:1.0.1",
        "7d61f737fd661610ccc14aea79764faa1ea94a340cbc8f0029b3d2edea3d80c1",
    ),
}
# Cassandra's own parent is inherited for the versions that it sets on indirect dependencies.
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>org.apache.cassandra</groupId><artifactId>cassandra-parent</artifactId>
    <version>{version}</version><relativePath/>
  </parent>
  <groupId>lab</groupId><artifactId>lab</artifactId>
  <dependencies><dependency>
    <groupId>org.apache.cassandra</groupId><artifactId>cassandra-all</artifactId>
    <version>{version}</version>
  </dependency></dependencies>
</project>
"""


def java_release(version: str) -> int:
    """The Java that the stock image of this Cassandra version holds."""
    if not re.fullmatch(r"(4\.0|4\.1|5\.0)\.[0-9]+", version):
        raise LabError(f"{version!r} is not a Cassandra 4.0, 4.1 or 5.0 version such as 5.0.6")
    return 17 if version.startswith("5.") else 11


def cassandra_lib(version: str) -> Path:
    """A folder like /opt/cassandra/lib: Cassandra's jar and its runtime dependencies."""
    java_release(version)

    def build(folder: Path) -> None:
        run_maven(
            f"{PLUGIN}:copy-dependencies",
            "-DincludeScope=runtime",
            f"-DoutputDirectory={folder}",
            pom=POM.format(version=version),
        )
        (folder / f"cassandra-all-{version}.jar").rename(folder / f"apache-cassandra-{version}.jar")

    return cache.entry(f"cassandra-lib-{version}", build)


def agents() -> Path:
    """A folder holding jolokia.jar and jmx-exporter.jar."""

    def build(folder: Path) -> None:
        for name, (artifact, checksum) in AGENTS.items():
            with tempfile.TemporaryDirectory(dir=folder) as download:
                run_maven(
                    f"{PLUGIN}:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={download}"
                )
                (jar,) = Path(download).iterdir()
                if (found := cache.sha256(jar)) != checksum:
                    raise LabError(f"{artifact} has SHA-256 {found}, but {checksum} is pinned")
                jar.rename(folder / name)

    return cache.entry(f"agents-{cache.fingerprint(AGENTS)}", build)


def repository() -> Path:
    """Where Maven keeps all that it has fetched for the lab."""
    return cache.root() / "maven"


def run_maven(*arguments: str, pom: str | None = None) -> None:
    program, java_home = tools.maven(), tools.java_home(17)
    with tempfile.TemporaryDirectory() as scratch, cache.locked(cache.root() / ".work/maven.lock"):
        work = Path(scratch)
        if pom:
            (work / "pom.xml").write_text(pom)
        options = ["-XX:TieredStopAtLevel=1", *_trust_system_certificates(work)]
        run(
            program,
            "--batch-mode",
            "--quiet",
            "--strict-checksums",
            f"-Dmaven.repo.local={repository()}",
            *arguments,
            cwd=work,
            env={**os.environ, "JAVA_HOME": str(java_home), "MAVEN_OPTS": " ".join(options)},
        )


def _trust_system_certificates(work: Path) -> list[str]:
    """Java brings its own authorities, which lack those of a company's proxy."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

    trusted = []
    for number, der in enumerate(ssl.create_default_context().get_ca_certs(binary_form=True)):
        # Some long-lived authorities break today's rules for certificates.
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            certificate = x509.load_der_x509_certificate(der)
            trusted.append(pkcs12.PKCS12Certificate(certificate, str(number).encode()))
    if not trusted:
        return []
    store = work / "trust.p12"
    # The store holds public certificates only; Java merely insists on some password.
    store.write_bytes(pkcs12.serialize_java_truststore(trusted, BestAvailableEncryption(b"public")))
    return [f"-Djavax.net.ssl.trustStore={store}", "-Djavax.net.ssl.trustStorePassword=public"]
