"""What a restored data folder takes from the backup, and what it keeps of the live data."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from .common import Json

# Who this member is, and where its peers are.
_OWN = ("system/local-*", "system/peers-*", "system/peers_v2-*")
# These always stay, so that every password that worked still does.
_ROLES = ("system_auth/roles-*", "system_auth/role_members-*")
# Also grants, network permissions, CIDR groups, identities, and what a later release adds.
_AUTH = ("system_auth/*",)
# Each of Stargate's tokens is a login, and may have been revoked since.
_TOKENS = ("data_endpoint_auth/*",)
# The sites' lock would be held for work that is long over, and nobody would give it back.
_LEFT_OUT = (*_TOKENS, "ringkeeper_sites/*")


def assemble(
    live: Path, download: Path, target: Path, order: Json, truncated: Collection[str] = ()
) -> None:
    """Builds the next data folder from hard links, which leaves both of its sources whole."""
    staying = (*_OWN, *(_ROLES if order.get("restoreGrants") else _AUTH))
    kept = [table for pattern in staying for table in live.glob(pattern)]
    for table in kept:
        _link(table, target / table.relative_to(live))
    for table in download.glob("*/*"):
        place = target / table.relative_to(download)
        if order.get("addRoles") and any(map(table.match, _ROLES)):
            _add_sstables(table, place)  # a new cluster's own rows are the newer, and win
        elif not any(map(table.match, (*staying, *_LEFT_OUT))) and _id_of(table) not in truncated:
            _link(table, place)
    for folder in (*live.glob("*/*/snapshots"), *live.glob("*/*/backups")):
        if folder.parent not in kept:
            _link(folder, target / folder.relative_to(live))


def _id_of(table: Path) -> str:
    """Medusa gives a secondary index a folder beside its table's, named <table>-<ID>.<index>."""
    return table.name.partition("-")[2].partition(".")[0]


def _link(origin: Path, target: Path) -> None:
    shutil.copytree(origin, target, copy_function=os.link, dirs_exist_ok=True)


def _add_sstables(origin: Path, target: Path) -> None:
    """Links them under new numbers. A file is named <version>-<number>-<format>-<component>."""
    target.mkdir(parents=True, exist_ok=True)
    taken = (file.name.split("-")[1] for file in target.glob("*-*-*-*"))
    highest = max((int(each) for each in taken if each.isdecimal()), default=0)
    numbers: dict[str, int] = {}
    for file in sorted(origin.glob("*-*-*-*")):
        version, old, rest = file.name.split("-", 2)
        number = numbers.setdefault(f"{version}-{old}", highest + len(numbers) + 1)
        os.link(file, target / f"{version}-{number}-{rest}")
