"""The settings of a rack that point-in-time recovery cannot work with. Pure."""

from collections.abc import Iterator

from services.cassandra.config.quantities import Quantity
from services.cassandra.model.intent import Intent
from services.cassandra.planning.safety import levels
from services.cassandra.planning.safety.intent_checks import SETTINGS
from shared.api.fault import Fault
from shared.api.medusa import Medusa

_LONGEST_SYNC_MS = 10_000  # Cassandra's default, on which a window's end counts
# Their lines at INFO are all that tells of loaded SSTables; see node/logback.xml.
_LOGGERS = (
    "org.apache.cassandra.db.ColumnFamilyStore",
    "org.apache.cassandra.streaming.StreamResultFuture",
)
_QUIET = ("WARN", "ERROR", "OFF")


def faults(medusa: Medusa, chain: levels.Chain, intent: Intent) -> Iterator[Fault]:
    """With paths from `spec`."""
    if not medusa.archives:
        return
    settings, causes = intent.cassandra_yaml, {}
    if settings.get("commitlog_compression"):
        causes["commitlog_compression"] = "cannot read a compressed commit log; remove it"
    encryption = settings.get("transparent_data_encryption_options")
    if isinstance(encryption, dict) and str(encryption.get("enabled")).lower() == "true":
        causes["transparent_data_encryption_options"] = "cannot read an encrypted commit log"
    period = Quantity.parse(settings.get("commitlog_sync_period"))
    if period and (period.counted_in("ms") or 0) > _LONGEST_SYNC_MS:
        causes["commitlog_sync_period"] = "needs a period of at most 10s"
    for key, cause in causes.items():
        yield levels.located(Fault((*SETTINGS, key), f"medusa.pointInTime {cause}"), chain)
    for logger in _LOGGERS:
        parents = (each for each in intent.log_levels if f"{logger}.".startswith(f"{each}."))
        nearest = max(parents, key=len, default="ROOT")
        if intent.log_levels.get(nearest) in _QUIET:
            cause = f"medusa.pointInTime must see loaded SSTables in the log; set {logger}: INFO"
            yield levels.located(Fault(("config", "logLevels", nearest), cause), chain)
