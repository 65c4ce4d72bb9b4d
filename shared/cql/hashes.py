"""Checking a password against the hash in `system_auth.roles`.

Unlike a login, that leaves no entry in an audit log and is not answered from Cassandra's caches.
"""

import asyncio

import bcrypt

# Cassandra's bcrypt ignores the rest of a longer password.
_SIGNIFICANT_BYTES = 72
# Each step doubles the work, and a role may be given any hash. No login would finish in time.
_GREATEST_COST = 17
_REMEMBERED = 16384

_verdicts: dict[tuple[str, str], bool] = {}  # the least recently used first


async def is_password(password: str, salted_hash: str | None) -> bool:
    if not salted_hash:
        return False
    # Every pass asks again, and going to a thread would cost more than the rest of its checks.
    if (verdict := _verdicts.pop((password, salted_hash), None)) is None:
        verdict = await asyncio.to_thread(_matches, password, salted_hash)
    _verdicts[password, salted_hash] = verdict
    if len(_verdicts) > _REMEMBERED:
        del _verdicts[next(iter(_verdicts))]
    return verdict


def _matches(password: str, salted_hash: str) -> bool:
    try:
        affordable = int(salted_hash.split("$")[2]) <= _GREATEST_COST
        significant = password.encode()[:_SIGNIFICANT_BYTES]
        return affordable and bcrypt.checkpw(significant, salted_hash.encode())
    except (IndexError, ValueError):
        return False
