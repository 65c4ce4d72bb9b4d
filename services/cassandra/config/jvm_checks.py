"""Whether Java starts with the user's options, and does what each of them says. Pure."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence

from services.cassandra.config import jvm, schemas
from services.cassandra.config.schemas import Schema
from services.cassandra.config.yaml_keys import release_line
from shared.api.fault import Fault
from shared.api.quantity import MIB

SMALLEST_HEAP_MIB = 128
_SMALLEST_STACK, _LARGEST_STACK = 144 * 1024, 1024 * MIB
_FLAG = re.compile(r"-XX:([+-]?)([^=]*)(?:=(.*))?")
_SIZED = re.compile(r"-Xm[nsx]|-Xss")
_OTHER_OPTION = re.compile(
    r"""-D[^=]+(=.*)? | -(ea|da|enableassertions|disableassertions)(:.+)? | -server | -noverify
    | -(esa|dsa|enablesystemassertions|disablesystemassertions) | -showversion | --show-version
    | -verbose(:(class|gc|jni|module))? | -(javaagent|agentlib|agentpath):.+ | -Xlog(:.+|gc:.+)?
    | -X(int|comp|mixed|batch|rs|noclassgc|debug|future|diag|check:jni|share:(auto|on|off))
    | -Xverify(:(none|remote|all))? | -Xbootclasspath/a:.+ | -XshowSettings(:\w+)? | -Xrun.+
    | --(add-(opens|exports|reads)|patch-module)=[^=]+=.+ | --(add-modules|module-path)=.+
    | --illegal-access=(permit|warn|debug|deny) | --enable-preview""",
    re.VERBOSE,
)
_SECOND_OPTION = re.compile(r"\s-(D[\w.-]+=|XX:|Xm[nsx]|Xss)")
# The flags that tune one collector, which any other ignores.
_TUNING = {
    "G1": re.compile(r"G1\w+"),
    "ConcMarkSweep": re.compile(r"(Use)?CMS\w+"),
    "Z": re.compile(r"Z[A-Z]\w+"),
    "Shenandoah": re.compile(r"Shenandoah\w+"),
}
_HEAP_BY_SHARE = re.compile(r"(Max|Min|Initial)RAM(Percentage|Fraction)")
_ADDS_UP = re.compile("OnError|OnOutOfMemoryError|CompileCommand|CompileOnly|DisableIntrinsic")
_LENIENT = "-XX:+IgnoreUnrecognizedVMOptions"


def faults(
    user: Sequence[str], version: str, *, heap_mib: int, limit: int | None, stock: bool = True
) -> Iterator[Fault]:
    """Each path is an option's index. `limit` is the container's memory, in bytes."""
    java = schemas.JAVA_OF[release_line(version)]
    # Another build of Java, or another processor, has flags of its own.
    is_known = stock and _LENIENT not in user
    is_well_formed = True
    for index, option in enumerate(user):
        if problem := _malformed(option, user[:index], java, is_known=is_known):
            is_well_formed = False
            yield Fault((index,), f"{_name(option)} {problem}")
    if not is_well_formed:
        return
    line = jvm.options(version, heap_mib=heap_mib, cores=1, user=user)
    last = {jvm.setting(option): option for option in user}
    chosen, heap = jvm.collectors(line), jvm.size_in(line, "-Xmx") or 0
    for index, option in enumerate(user):
        if problem := _without_effect(option, last, chosen) or _size_conflict(option, heap, limit):
            yield Fault((index,), f"{_name(option)} {problem}")


def _name(option: str) -> str:
    """Without the value, which may be a password."""
    return option.partition("=")[0][:80]


def _malformed(option: str, earlier: Sequence[str], java: int, *, is_known: bool) -> str | None:
    if _SECOND_OPTION.search(option) and not option.startswith("-XX:On"):
        return "holds several options; give each as an item of its own"
    if _SIZED.match(option):
        return None if jvm.size(option[4:]) is not None else "takes a size such as 512m or 4g"
    flag = _FLAG.fullmatch(option)
    if flag is None:
        if _OTHER_OPTION.fullmatch(option) or not is_known:
            return None
        if _OTHER_OPTION.fullmatch("=".join(option.split(maxsplit=1))):
            return "is two arguments; join them with = in place of the space"
        return "is not an option that Java would run Cassandra with; remove it"
    sign, name, value = flag.groups()
    known = schemas.java_flags(java)
    if name not in known:
        # Builds of Java 11 differ in whether they have Shenandoah, and the stock image's does.
        is_optional = "Shenandoah" in name and name in schemas.java_flags(17)
        return _unknown(name, java) if is_known and not is_optional else None
    unlock = known[name].get("unlockedBy")
    if unlock and is_known and f"-XX:+{unlock}" not in earlier:
        return f"needs -XX:+{unlock} before it on Java {java}"
    return _wrong_value(sign, name, value, known[name])


def _unknown(name: str, java: int) -> str:
    lack = f"is not an option of Java {java}, which this release runs on"
    if name.startswith(("Print", "GCLog", "UseGCLog", "NumberOfGCLog")):
        return f"{lack}; use -Xlog"
    if any(name in schemas.java_flags(other) for other in schemas.JAVA_OF.values()):
        return f"{lack}; remove it"
    close = difflib.get_close_matches(name[:80], schemas.java_flags(java), n=1, cutoff=0.85)
    return f"{lack}; did you mean {close[0]}?" if close else f"{lack}; remove it"


def _wrong_value(sign: str, name: str, value: str | None, flag: Schema) -> str | None:
    kind = flag["type"]
    if kind == "bool":
        return None if sign and value is None else f"is a switch; write -XX:+{name} or -XX:-{name}"
    if sign or value is None:
        return f"takes a value; write -XX:{name}=VALUE"
    if kind in ("string", "list"):
        return None
    number: float | None
    if kind == "double":
        number = float(value) if re.fullmatch(r"-?[0-9]{1,19}(\.[0-9]+)?", value) else None
    elif value.startswith("-") and kind.startswith("int"):
        number = (magnitude := jvm.size(value[1:])) and -magnitude
    else:
        number = jvm.size(value)
    if number is None:
        return "takes a number" if kind == "double" else "takes a whole number, such as 200 or 16m"
    if not flag.get("least", number) <= number <= flag.get("most", number):
        return f"takes a number from {flag['least']} to {flag['most']}"
    return None


def _without_effect(option: str, last: Mapping[str, str], chosen: list[str]) -> str | None:
    setting = jvm.setting(option)
    if last[setting] != option and not _ADDS_UP.fullmatch(setting):
        return "is overridden by a later option; keep one"
    if _HEAP_BY_SHARE.fullmatch(setting) and option.startswith("-XX:"):
        return "has no effect, since the heap's size is given; use heapSize"
    if len(chosen) > 1 and jvm.collectors([option]) == chosen[-1:]:
        return f"chooses a second collector, beside {chosen[0]}; keep one"
    for collector, tuning in _TUNING.items():
        if tuning.fullmatch(setting) and chosen and collector not in chosen:
            return f"has no effect with the {chosen[0]} collector; add -XX:+Use{collector}GC"
    return None


def _size_conflict(option: str, heap: int, limit: int | None) -> str | None:
    """Sizes that are well formed, and do not fit together."""
    setting = jvm.setting(option)
    size = jvm.size_in([option], setting)
    if size is None:
        return None
    if setting == "-Xmx" and size < SMALLEST_HEAP_MIB * MIB:
        return f"is too small; the least is {SMALLEST_HEAP_MIB}m"
    if setting == "-Xmx" and limit is not None and size >= limit:
        return f"must be below the memory limit of {limit // MIB}Mi; use heapSize, or raise that"
    if setting == "-Xms" and size > heap:
        return f"is above the heap of {heap // MIB}Mi; use heapSize, which sets both"
    if setting == "-Xms" and 0 < size < 8 * MIB:
        return "is too small; use heapSize, which sets it"
    if setting == "-Xmn" and not MIB <= size < heap:
        return f"must be at least 1m, and below the heap of {heap // MIB}Mi"
    if setting == "-Xss" and not _SMALLEST_STACK <= size <= _LARGEST_STACK:
        return f"must be from {_SMALLEST_STACK // 1024}k to 1g"
    return None
