"""Writes services/cassandra/config/schemas from Cassandra's, Java's and Kubernetes' own classes.

To take in a new patch release, raise it in CHECKED_PATCH and run
`.venv/bin/python -m tools.generate_schemas`. The lab fetches the releases and their Java.
"""

import inspect
import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kubernetes_asyncio.client import models

from services.cassandra.config.schemas import CHECKED_PATCH, FOLDER, JAVA_OF
from services.lab import cache, maven, tools
from services.lab.commands import run

Entries = dict[str, Any]

_FLAG = re.compile(r"(?m)^ *(\w+) (\w+) +=.*?\{(.*?)\}")
_RANGE = re.compile(r"(?m)^ *(\w+) (\w+) +\[ *(\S+) +\.\.\. +(\S+) *\]")
_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>lab</groupId><artifactId>lab</artifactId><version>1</version>
  <build><plugins><plugin>
    <artifactId>maven-dependency-plugin</artifactId>
    <configuration><artifactItems>{items}</artifactItems></configuration>
  </plugin></plugins></build>
</project>"""
_ITEM = """<artifactItem>
  <groupId>org.apache.cassandra</groupId><artifactId>cassandra-all</artifactId><version>{}</version>
</artifactItem>"""
_SCALARS = {"str": "string", "int": "integer", "bool": "boolean", "datetime": "string"}


def settings(line: str, patches: Sequence[int]) -> Entries:
    """The keys of cassandra.yaml. One that only some of these patches have says which."""
    newest = f"{line}.{patches[-1]}"
    home, libraries = tools.java_home(maven.java_release(newest)), maven.cassandra_lib(newest)
    own = libraries / f"apache-cassandra-{newest}.jar"
    others = sorted(set(libraries.glob("*.jar")) - {own})
    jars = _jars([f"{line}.{patch}" for patch in patches])
    described = {}
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        source = Path(__file__).with_name("DescribeConfig.java")
        run(home / "bin/javac", "-proc:none", "-cp", f"{libraries}/*", "-d", work, source)
        for patch in patches:
            jar = jars / f"cassandra-all-{line}.{patch}.jar"
            path = ":".join(map(str, (work, jar, *others)))
            java = home / "bin/java", "-XX:TieredStopAtLevel=1", "-cp", path
            run(*java, "DescribeConfig", work / "config.json")
            described[patch] = json.loads((work / "config.json").read_text())
    return _merged(described)


def _jars(versions: Sequence[str]) -> Path:
    """Without their dependencies, since those of the line's newest patch will do."""

    def build(folder: Path) -> None:
        pom = _POM.format(items="".join(map(_ITEM.format, versions)))
        maven.run_maven(f"{maven.PLUGIN}:copy", f"-DoutputDirectory={folder}", pom=pom)

    return cache.entry(f"cassandra-jars-{cache.fingerprint(*versions)}", build)


def _merged(by_patch: dict[int, Entries]) -> Entries:
    merged: Entries = {}
    for key in {key for fields in by_patch.values() for key in fields}:
        having = {patch: fields[key] for patch, fields in by_patch.items() if key in fields}
        entry = merged[key] = dict(having[max(having)])
        if "fields" in entry:
            nested = {patch: each["fields"] for patch, each in having.items() if "fields" in each}
            entry["fields"] = _merged(nested)
        if min(having) > min(by_patch):
            entry["since"] = min(having)
        if max(having) < max(by_patch):
            entry["until"] = max(having)
    return merged


def flags(release: int) -> Entries:
    """The -XX options of a Java release."""
    unlock = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+UnlockExperimentalVMOptions")
    java = tools.java_home(release) / "bin/java", *unlock
    found: Entries = {}
    for kind, name, category in _FLAG.findall(run(*java, "-XX:+PrintFlagsFinal", "-version")):
        found[name] = {"type": {"ccstr": "string", "ccstrlist": "list"}.get(kind, kind)}
        if lock := re.search("diagnostic|experimental", category):
            found[name]["unlockedBy"] = f"Unlock{lock[0].title()}VMOptions"
    for kind, name, least, most in _RANGE.findall(run(*java, "-XX:+PrintFlagsRanges", "-version")):
        number = float if kind == "double" else int
        found[name] |= {"least": number(least), "most": number(most)}
    for name in unlock:
        del found[name.removeprefix("-XX:+")]["unlockedBy"]
    return found


def pod_classes() -> Entries:
    """Each class that a pod template can hold, by name, with the type of each field."""
    found: Entries = {}
    pending = ["V1PodTemplateSpec"]
    while pending:
        model = getattr(models, name := pending.pop())
        required = re.findall(r"`(\w+)`, must not be `None`", inspect.getsource(model))
        fields = {}
        for attribute, kind in model.openapi_types.items():
            fields[model.attribute_map[attribute]] = _pod_type(kind)
            pending += [each for each in re.findall(r"\w*V1\w+", kind) if each not in found]
        found[name] = {"fields": fields, "required": [model.attribute_map[r] for r in required]}
    return found


def _pod_type(kind: str) -> str:
    if inner := re.fullmatch(r"list\[(.+)\]", kind):
        return f"list of {_pod_type(inner[1])}"
    if inner := re.fullmatch(r"dict[(\[]str, (.+)[)\]]", kind):
        return f"map of {_pod_type(inner[1])}"
    return _SCALARS.get(kind, kind)


def write(name: str, entries: Entries) -> None:
    """With an entry on each line, so that a diff shows what a release changed."""
    lines = (f'"{key}": {json.dumps(entries[key], sort_keys=True)}' for key in sorted(entries))
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write("pod", pod_classes())
    for release in set(JAVA_OF.values()):
        write(f"java-{release}", flags(release))
    for line, newest in CHECKED_PATCH.items():
        write(f"cassandra-{line}", settings(line, range(newest + 1)))
