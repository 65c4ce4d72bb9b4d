"""Carries out the one order on standard input, and writes the answer to standard output."""

import importlib
import json
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from . import sdks
from .common import Json, Pod, Refusal

# Loaded on demand, since importing Medusa takes seconds.
MODULES = {
    "check": "storage",
    "backup": "backups",
    "delete": "backups",
    "topology": "backups",
    "finish": "catalog",
    "catalog": "catalog",
    "window": "catalog",
    "archive": "commit_logs",
    "trim": "commit_logs",
    "inspect": "restores",
    "download": "restores",
    "contents": "restores",
    "fetch": "restores",
    "snapshot": "loading",
    "load": "loading",
    "clear": "loading",
    "progress": "progress",
    "hold": "volume",
    "apply": "volume",
    "abort": "volume",
    "recall": "volume",
    "release": "volume",
    "prune": "volume",
}
LONGEST_ERROR = 500
# As the S3 driver words it. An expired certificate or a wrong name needs another cure.
_UNTRUSTED = re.compile(r"SSL validation failed .* verify failed: ((?:unable to get|self.s)[^(]*) ")


def answer_to(order: Json) -> Json:
    try:
        module = importlib.import_module(f"{__package__}.{MODULES[order['verb']]}")
        result = getattr(module, order["verb"])(Pod.from_environment(), order)
    except Refusal as refusal:
        error, cause = str(refusal), refusal.cause
    except (Exception, SystemExit) as failure:  # Medusa exits where others would raise
        logging.error("%s", traceback.format_exc())
        error, cause = _explained(failure), None
    else:
        return {"state": "done", "result": result or {}}
    error = " ".join(censored(error, order).split())
    return {"state": "failed", "error": error[:LONGEST_ERROR].rstrip("."), "cause": cause}


def censored(text: str, order: Json) -> str:
    for secret in sorted(_secrets(order), key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text


def _secrets(order: Json) -> Iterator[str]:
    if order.get("login"):
        yield order["login"][1]
    # Keys are the long words of a credentials file, whatever its format.
    yield from re.findall(r"[A-Za-z0-9+/]{16,}", order.get("credentials") or "")
    yield from re.findall(r"secret_access_key *[=:] *(\S{6,})", order.get("credentials") or "")


def _explained(failure: BaseException) -> str:
    """Medusa's retries wrap the cause, and drivers name objects by their place in memory."""
    while (attempt := getattr(failure, "last_attempt", None)) and attempt.exception():
        failure = attempt.exception()
    if type(failure).__name__ == "ObjectDoesNotExistError":  # its word for any failed download
        failure = failure.__context__ or failure
    if isinstance(failure, TimeoutError) and not str(failure):
        return "TimeoutError: a transfer stood still for too long"
    if untrusted := _UNTRUSTED.search(str(failure)):
        return f"CERTIFICATE_VERIFY_FAILED: {untrusted[1]}. Name the store's CA in caSecretRef"
    return re.sub(r" at 0x[0-9a-f]+", "", f"{type(failure).__name__}: {failure}")


class _Censor(logging.Formatter):
    def __init__(self, order: Json) -> None:
        super().__init__("%(asctime)s %(levelname)s: %(message)s")
        self._order = order

    def format(self, record: logging.LogRecord) -> str:
        return censored(super().format(record), self._order)


def main() -> None:
    order = json.load(sys.stdin)
    answers = os.fdopen(os.dup(1), "w")
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115 - Medusa prints raw errors
    handler = logging.StreamHandler(sys.__stderr__)
    handler.setFormatter(_Censor(order))
    is_routine = order["verb"] in ("check", "catalog", "archive", "trim")
    level = logging.WARNING if is_routine else logging.INFO
    logging.basicConfig(level=level, handlers=[handler])
    for chatty in ("azure", "cassandra"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    if order.get("storage"):
        sdks.leave_out_all_but(order["storage"]["provider"])
    json.dump(answer_to(order), answers)
    answers.flush()
    os._exit(0)  # the drivers' threads may never end


if __name__ == "__main__":
    main()
