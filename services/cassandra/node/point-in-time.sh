# The start gate's part in point-in-time recovery. start.sh sources it.

SPOOL=$DATA/commitlog/spool
REPLAY=$DATA/commitlog/replay

# A timeline is a stretch of the commit log in which every segment went through spool.sh.
prepare_archiving() {
  local id properties=$CONF/commitlog_archiving.properties
  if [[ -z $ARCHIVES ]]; then
    rm -rf "$properties" "$SPOOL" || fail "cannot write to the data volume, $DATA"
    return
  fi
  echo "archive_command=$BASH $RUNTIME/spool.sh %path" >"$properties" ||
    fail "cannot write to $CONF"
  [[ -e $SPOOL/timeline ]] && return
  read -r id </proc/sys/kernel/random/uuid
  # A full disk is no reason to keep a member down. The cluster's status tells of it.
  mkdir -p "$SPOOL" && echo "$id" >"$SPOOL/first" && sync "$SPOOL/first" &&
    mv "$SPOOL/first" "$SPOOL/timeline" && sync "$SPOOL" ||
    say "cannot write to $SPOOL, so the commit log is not archived"
}

# Cassandra deletes each link once it has replayed and flushed them all, so that happens once.
# They are links, since the commit log's own volume may be far smaller than what is replayed.
offer() {
  local segment
  [[ -e $REPLAY/$1.offered ]] && return
  for segment in "$REPLAY/$1"/CommitLog-*.log; do ln -sf "$segment" "$log_folder/" || return; done
  sync "$log_folder" && : >"$REPLAY/$1.offered" && sync "$REPLAY"
}

is_pending() {
  local segment
  for segment in "$REPLAY/$1"/CommitLog-*.log; do
    [[ -L $log_folder/${segment##*/} ]] && return
  done
  return 1
}

# What the backup has of an index or a view that was created again since. It goes only after the
# first JVM, which would build the old one, and so does that JVM's note in its log that it is built.
remove_stale_files() {
  local pattern segment
  [[ -s $REPLAY/stale && ! -e $REPLAY/rows.offered ]] || return 0
  for segment in "$log_folder"/CommitLog-*.log; do [[ -L $segment ]] || rm -f "$segment" || return; done
  while read -r pattern; do rm -rf "$DATA"/data/$pattern || return; done <"$REPLAY/stale"
  sync -f "$DATA" "$log_folder"
}

# Cassandra reads its schema before it replays, and skips the rows of tables that it does not know.
# So a first JVM, which meets no other member, replays only the schema's changes.
prepare_replay() {
  local log_folder=${COMMIT_LOG:-$DATA}/commitlog status
  [[ -d $REPLAY ]] || return 0
  offer schema || fail "cannot write to $log_folder"
  if is_pending schema; then
    say "replaying the schema's changes since the backup"
    start_jvm -Dcassandra.start_gossip=false -Dcassandra.start_native_transport=false
    while is_pending schema && kill -0 "$jvm" 2>/dev/null; do sleep $POLL; done
    kill -KILL "$jvm" 2>/dev/null
    wait "$jvm" 2>/dev/null
    status=$? jvm=
    if is_pending schema; then
      explain "$status"
      exit 1
    fi
  fi
  remove_stale_files || fail "cannot write to the data volume, $DATA"
  offer rows || fail "cannot write to $log_folder"
  if is_pending rows; then
    say "replaying the writes since the backup"
  else
    rm -rf "$REPLAY"
  fi
}
