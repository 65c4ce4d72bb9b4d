"""How the tables say what to try with a field."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

NOTHING = ""  # as `restarts`


@dataclass(frozen=True)
class Value:
    """A value about which there is more to say. The tables give the others bare."""

    value: object
    # A pattern. A good value must show it in what changed, and a bad one in its refusal or stall,
    # where the field's name will do by default.
    says: str = ""
    also: Mapping[str, object] = field(default_factory=dict)  # set in the same edit, by path
    # The condition that it leads to, if not Ready for a good value or Stalled for a bad one.
    # With Reconciling, the cause may yet go away. With Ready, a warning has to name it.
    ends: str = ""


@dataclass(frozen=True)
class Late:
    """A value that only the running scene knows."""

    sample: object  # stands for it offline
    read: Callable


@dataclass(frozen=True)
class Entry:
    good: Sequence  # the value to set, and the one to change it to
    # `validate` refuses these. The API server or the status names them too, and nothing changes.
    refused: Sequence = ()
    unworkable: Sequence = ()  # only the cluster can tell that these cannot work
    needs: Mapping[str, object] = field(default_factory=dict)  # set beforehand, by path
    scene: str = ""  # by default its table's
    restarts: str = NOTHING  # a pattern for the members and machines that an edit may replace
    rolls: int = 1  # how often each
    most_down: int = 1
    # Why a good value changes nothing that can be seen here. Without this, it has to.
    latent: str = ""
    lasting: bool = False  # its good values cannot be taken back, so it reverts to the last
    anew: bool = False  # it counts at creation, so each value gets a resource of its own
    fixed: str = ""  # with `anew`: a pattern for the refusal of an edit


Table = dict[str, Entry]  # by path


def under(parent: str, table: Table, **common) -> Table:
    """A table of paths below `parent`. A path that begins with / is from `spec` already."""

    def rooted(values: Mapping[str, object]) -> dict:
        return {k if k[0] == "/" else f"{parent}.{k}": v for k, v in values.items()}

    def moved(values: Sequence) -> list:
        return [replace(v, also=rooted(v.also)) if isinstance(v, Value) else v for v in values]

    needs = common.pop("needs", {})
    return {
        f"{parent}.{path}": replace(
            each,
            good=moved(each.good),
            refused=moved(each.refused),
            unworkable=moved(each.unworkable),
            needs=rooted({**needs, **each.needs}),
            **{name: value for name, value in common.items() if not getattr(each, name)},
        )
        for path, each in table.items()
    }


def within(scene: str, table: Table) -> Table:
    return {path: replace(each, scene=each.scene or scene) for path, each in table.items()}
