#!/bin/bash
# The start gate. A volume that holds a member starts by itself; any other starts once for each
# permit. It needs only bash, coreutils and getent, and stays as the JVM's parent because the
# kernel would not let process 1 kill itself when it runs out of memory.
set -u -o pipefail
shopt -s nullglob

RUNTIME=$(dirname "${BASH_SOURCE[0]}")
source "$RUNTIME/settings.sh" && source "$RUNTIME/point-in-time.sh" || exit
: "${POD_NAME:?}" "${POD_UID:?}" "${POD_IP:?}"
CONF=$RUNTIME/conf
STATE=$DATA/ringkeeper
HOME_DIR=${CASSANDRA_HOME:-/opt/cassandra}
JAVA=${JAVA_HOME:-/opt/java/openjdk}/bin/java
POLL=0.15
DRAIN_SECONDS=300
NAME='[A-Za-z0-9:][A-Za-z0-9.:-]*' # or a foreign member's address
NAMES="^$NAME(,$NAME)*\$"
# On dual stack, everything goes by the family of the pod's primary address.
FAMILY=IPv4 ADDRESS='^[0-9.]+$'
[[ $POD_IP == *:* ]] && FAMILY=IPv6 ADDRESS='^[0-9A-Fa-f]*:[0-9A-Fa-f:]+$'

outside= # the address that an exposed member gives out
said=
say() {
  [[ $1 == "$said" ]] || printf 'ringkeeper: %s\n' "$1"
  said=$1
}

fail() {
  say "$1"
  exit 1
}

first_line() {
  line=
  [[ -r $1 ]] && read -r line <"$1"
}

# Replaces a file of the volume's state, durably.
record() {
  printf '%s\n' "$2" >"$STATE/$1.new" && sync "$STATE/$1.new" &&
    mv "$STATE/$1.new" "$STATE/$1" && sync "$STATE" "$DATA"
}

holds_member() {
  local tables=("$DATA"/data/system/local-*/*-Data.db)
  [[ -e $STATE/member ]] && ((${#tables[@]}))
}

# A restore marks the volume before it stops the ring. The file `held` tells the Medusa sidecar
# that no Cassandra runs here, and that none will until the mark is gone or it writes `trial`.
await_restore() {
  while [[ -e $STATE/hold ]]; do
    if [[ -e $RUNTIME/trial ]]; then
      say "starting on restored data; the CQL port stays closed until the ring is whole"
      flags+=(-Dcassandra.start_native_transport=false)
      break
    fi
    [[ -e $RUNTIME/held ]] || : >"$RUNTIME/held"
    say "waiting for a restore to replace this volume's data; it has left the mark $STATE/hold"
    heed_fence
    sleep $POLL
  done
  rm -f "$RUNTIME/held"
}

# A restore of etcd can bring back a pod from before an upgrade, which no planner gets to refuse.
refuse_downgrade() {
  first_line "$STATE/line"
  [[ $line =~ ^[0-9]+\.[0-9]$ ]] && ((${line/./} > ${RELEASE_LINE/./})) || return 0
  fail "Cassandra $line has opened this volume, and $RELEASE_LINE cannot read what it writes"
}

# A full disk is no reason to keep a member down.
note_release_line() {
  first_line "$STATE/line"
  [[ $line == "$RELEASE_LINE" ]] || record line "$RELEASE_LINE" || true
}

# The spec's check cannot see variables that come from a ConfigMap, a Secret or the image.
refuse_open_ports() {
  local name option options
  for name in $JVM_VARIABLES; do
    option=${!name-}
    read -rd '' -a options <<<"${option//[\"\']/}"
    for option in "${options[@]}"; do
      [[ $option =~ $OPENS_A_PORT && ! $option =~ $CHOOSES_CIPHERS ]] &&
        fail "$name holds ${option%%=*}, which could open a port without a login; remove it"
    done
  done
  # The agent would put these over its configuration file.
  unset "${!JOLOKIA_@}"
}

choose_family() {
  local ipv4=-Djava.net.preferIPv4Stack=true
  if [[ $FAMILY == IPv4 ]]; then
    flags+=("$ipv4")
  elif [[ " ${JVM_OPTIONS[*]} " == *" $ipv4 "* ]]; then
    fail "with $ipv4, Cassandra cannot listen on this pod's address, $POD_IP; remove it"
  else
    flags+=("-Djava.rmi.server.hostname=$POD_IP") # or JMX sends callers to an IPv4 address
  fi
}

is_listed_in() {
  first_line "$1"
  [[ ,$line, == *",$POD_NAME,"* ]]
}

# The controller lists the members that have missed more than their peers have kept for them.
await_leave_to_return() {
  while is_listed_in "$REFUSED_FILE"; do
    say "this member may not come back as it is; the cluster's status says why"
    heed_fence
    sleep 1
  done
  if is_listed_in "$CLOSED_FILE"; then
    say "this member has missed writes; its CQL port stays closed until it is repaired"
    flags+=(-Dcassandra.start_native_transport=false)
  fi
}

# Whatever this gate waits for, a fence sends it back to its beginning.
heed_fence() {
  is_listed_in "$FENCED_FILE" && exec bash "$RUNTIME/start.sh"
}

# Sets `tool` to a process of this pod that runs an offline tool, through offline.sh or by hand.
find_tool() {
  local process words
  for process in /proc/[0-9]*; do
    mapfile -td '' words 2>/dev/null <"$process/cmdline" || continue
    [[ ${words[1]-} == *offline.sh || " ${words[*]}" == *" org.apache.cassandra.tools."* ]] ||
      continue
    mapfile -td '' words 2>/dev/null <"$process/environ" || continue
    [[ " ${words[*]} " == *" POD_UID=$POD_UID "* ]] && tool=${process#/proc/} && return
  done
  return 1
}

# The file `fenced` tells offline.sh that no Cassandra runs here. None will before that file is
# gone and the tools that began while it was there have ended.
await_unfencing() {
  local seeds=$POD_IP bootstrap=() tool
  while true; do
    if is_listed_in "$FENCED_FILE"; then
      if [[ ! -e $RUNTIME/fenced ]]; then
        rm -f "$RUNTIME/held"
        write_config && : >"$RUNTIME/fenced" || fail "cannot write to $RUNTIME"
      fi
      say "this member is fenced; Cassandra stays stopped until \`ringkeeper unfence\`"
    else
      [[ -e $RUNTIME/fenced || ${tool-} ]] || return 0
      rm -f "$RUNTIME/fenced" || fail "cannot write to $RUNTIME"
      find_tool || return 0
      say "the fence is lifted; waiting for the tool in process $tool to end"
    fi
    sleep 0.5
  done
}

# Cassandra reads its addresses once, and looks for a new certificate only every ten minutes.
await_address() {
  while [[ $EXPOSED_BY ]]; do
    outside=
    if [[ $EXPOSED_BY == HostNetwork ]]; then
      outside=${HOST_IP-}
    elif first_line "$ADDRESSES_FILE"; [[ " $line " =~ \ "${POD_NAME##*-}"=([^\ ]+) ]]; then
      outside=${BASH_REMATCH[1]}
    fi
    if [[ ! $outside =~ ^[0-9A-Fa-f.:]+$ ]]; then
      say "waiting for this member's address; the cluster's status says what it lacks"
    elif first_line "$CERTIFIED_FILE"; [[ $CERTIFIED_FILE && " $line " != *" $outside "* ]]; then
      say "waiting for the certificate to name this member's address, $outside"
    else
      say "this member is exposed at $outside"
      return
    fi
    heed_fence
    sleep $POLL
  done
}

holds_data() {
  local keyspaces=("$DATA"/data/*)
  ((${#keyspaces[@]}))
}

# Cassandra flushes system.local at each start. Its row has the ID, where compression leaves random
# bytes as they are, and so has the metadata of an SSTable that this node wrote.
holds_host_id() {
  local tables=("$DATA"/data/system/local-*/*-{Data,Statistics}.db) hex=${1//-/} wanted= at
  ((${#tables[@]})) || return
  for ((at = 0; at < 32; at += 2)); do wanted+=" ${hex:at:2}"; done
  [[ $(od -An -v -tx1 "${tables[@]}" | tr -d '\n') == *"$wanted"* ]]
}

# Sets `why` and fails, unless the pod's annotation is a permit that this volume may use.
declare -A permit
read_permit() {
  local words word
  permit=([id]= [pod]= [mode]= [seeds]= [tokens]= [allocate]=0 [replace]= [dead]= [host]=)
  first_line "$PERMIT_FILE"
  read -ra words <<<"$line"
  for word in "${words[@]}"; do
    [[ $word =~ ^([a-z]+)=(.*)$ ]] && permit[${BASH_REMATCH[1]}]=${BASH_REMATCH[2]}
  done
  why=
  if [[ -z $line ]]; then
    why="this volume holds no member; waiting for a permit to start"
  elif [[ ${permit[pod]} != "$POD_UID" ]]; then
    why="permit ${permit[id]} is for another pod; waiting for a new one"
  elif ! well_formed; then
    why="permit ${permit[id]} is malformed; waiting for a new one"
  elif first_line "$STATE/permits"; [[ " $line " == *" ${permit[id]} "* ]]; then
    why="permit ${permit[id]} is used up; waiting for a new one"
  elif first_line "$STATE/mode"; [[ ${permit[mode]} == form && $line != form ]] && holds_data; then
    why="permit ${permit[id]} would form a new ring, but this volume holds other data; refusing it"
  elif [[ ${permit[mode]} == adopt ]] && ! holds_host_id "${permit[host]}"; then
    why="permit ${permit[id]} is to adopt host ID ${permit[host]}, which this volume does not hold"
  fi
  [[ -z $why ]]
}

well_formed() {
  [[ -n ${permit[id]} && ${permit[seeds]} =~ $NAMES && ${permit[allocate]} =~ ^[0-9]+$ ]] || return
  case ${permit[mode]} in
    form) [[ ${permit[tokens]} =~ ^-?[0-9]+(,-?[0-9]+)*$ ]] ;;
    join) true ;;
    adopt) [[ ${permit[host]} =~ ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$ ]] ;;
    replace) [[ ${permit[replace]} =~ ^[0-9A-Fa-f.:]+$ ]] ;;
    *) false ;;
  esac
}

first_address() {
  while read -r address _; do [[ $address =~ $ADDRESS ]] && return; done <"$1"
  address=
}

# Looks up the seeds and the pod's own name, all at once and in the background, so that a slow
# resolver delays no signal. Sets `own_name`, `own_found`, `others` (the seeds found at another
# address) and `missing` (the remaining seeds, but for this pod).
look_up() {
  local names name address lookups=()
  IFS=, read -ra names <<<"$1"
  own_name=$POD_NAME own_found= others=() missing=()
  [[ ${names[0]-} == *.* ]] && own_name+=.${names[0]#*.}
  for name in "${names[@]}"; do [[ $name == "$POD_NAME".* ]] && own_name=$name; done
  mkdir -p "$RUNTIME/names"
  for name in "${names[@]}"; do [[ $name == "$own_name" ]] || lookups+=("$name"); done
  for name in "$own_name" "${lookups[@]}"; do
    timeout 3 getent ahosts "$name" >"$RUNTIME/names/$name" 2>&1 &
  done
  wait
  for name in "$own_name" "${lookups[@]}"; do
    first_address "$RUNTIME/names/$name"
    if [[ $name == "$own_name" ]]; then
      [[ $address == "$POD_IP" ]] && own_found=yes
    elif [[ $address && $address != "$POD_IP" ]]; then
      others+=("$name")
    else
      missing+=("$name")
    fi
  done
  why="waiting for DNS to know ${missing[*]} ($FAMILY)"
  [[ $own_found ]] || why="waiting for DNS to give $own_name this pod's address, $POD_IP"
}

member_seeds() {
  first_line "$SEEDS_FILE"
  [[ $line =~ $NAMES ]] || line=
}

await_member_seeds() {
  local since=$SECONDS
  while true; do
    member_seeds
    seeds=$line
    look_up "$seeds"
    if ((${#others[@]})) || [[ $own_found && ,$seeds, == *",$own_name,"* ]]; then
      [[ $own_found && ${#missing[@]} == 0 ]] && return
      ((SECONDS - since >= SOME_SEEDS_SECONDS)) && return
    elif ((SECONDS - since >= NO_SEEDS_SECONDS)); then
      # Cassandra will not start without a seed. As its own, it tries the peers that it remembers.
      say "no seed has an address; starting without them"
      seeds=$POD_IP${seeds:+,$seeds}
      return
    fi
    [[ $seeds ]] || why="waiting for the list of seeds"
    say "$why"
    heed_fence
    sleep $POLL
  done
}

# The volume has its member already, and from here on starts as any other does.
adopt() {
  record member "${permit[id]}" && holds_member || fail "cannot adopt the data volume, $DATA"
  say "this volume holds host ID ${permit[host]}, and is adopted"
  exec bash "$RUNTIME/start.sh"
}

# The permit is read again after each lookup, so one that is withdrawn meanwhile is never used.
await_permit() {
  local id= since
  while true; do
    if read_permit; then
      [[ ${permit[id]} == "$id" ]] || id=${permit[id]} since=$SECONDS
      [[ ${permit[mode]} == adopt ]] && adopt
      look_up "${permit[seeds]}"
      permit_seeds $((SECONDS - since)) && read_permit && [[ ${permit[id]} == "$id" ]] && return
    fi
    [[ -z $why ]] || say "$why"
    heed_fence
    sleep $POLL
  done
}

permit_seeds() {
  [[ $own_found ]] || return
  if [[ ${permit[mode]} == form ]]; then
    # Initial members that knew different seeds could form separate rings.
    seeds=${permit[seeds]}
    ((${#missing[@]} == 0))
    return
  fi
  # A node that finds its own address among its seeds skips streaming, and serves empty ranges.
  seeds=$(IFS=,; echo "${others[*]}")
  ((${#others[@]} + ${#missing[@]})) || why="permit ${permit[id]} names no seed but this pod"
  ((${#others[@]})) && ((${#missing[@]} == 0 || $1 >= SOME_SEEDS_SECONDS))
}

use_permit() {
  first_line "$STATE/permits"
  # A marker that outlived its data must not vouch for a half-joined node.
  rm -f "$STATE/member" && record permits "${line:+$line }${permit[id]}" &&
    record mode "${permit[mode]}" || fail "cannot write to the data volume, $DATA"
  case ${permit[mode]} in
    form) bootstrap=("auto_bootstrap: false" "initial_token: '${permit[tokens]}'") ;;
    join)
      [[ ${permit[allocate]} == 0 ]] ||
        bootstrap=("allocate_tokens_for_local_replication_factor: ${permit[allocate]}")
      ;;
    replace) flags+=("-Dcassandra.replace_address_first_boot=${permit[replace]}") ;;
  esac
  # 4.0 would wait for the schema that a dead member had last, which no live one may still have.
  [[ ${permit[dead]} =~ ^[0-9A-Fa-f.:,]+$ ]] &&
    flags+=("-Dcassandra.skip_schema_check_for_endpoints=${permit[dead]}")
  # What an earlier attempt streamed has missed the writes since.
  [[ ${permit[mode]} == form ]] || flags+=(-Dcassandra.reset_bootstrap_progress=true)
}

# The pod's settings as it was made, less those that have been set live since, and then these.
settings() {
  local line live=()
  local -A is_live=()
  [[ -r $LIVE_FILE ]] && mapfile -t live <"$LIVE_FILE"
  for line in "${live[@]}"; do
    [[ $line =~ ^([a-z_]+):\ [A-Za-z0-9\"./_-]+$ ]] && is_live[${BASH_REMATCH[1]}]=$line
  done
  while IFS= read -r line; do
    [[ $line =~ ^([a-z_]+): && ${is_live[${BASH_REMATCH[1]}]-} ]] || printf '%s\n' "$line"
  done <"$CONF/cassandra.base.yaml" && printf '%s\n' "${is_live[@]}"
}

write_log_levels() {
  local line word words levels=$LOG_LEVELS
  if [[ -r $LIVE_FILE ]]; then
    while IFS= read -r line; do
      [[ $line == '# logLevels'* ]] && levels=${line#'# logLevels'}
    done <"$LIVE_FILE"
  fi
  read -ra words <<<"$levels"
  {
    echo '<included>'
    for word in "${words[@]}"; do
      [[ $word =~ ^([A-Za-z0-9_.$]+)=([A-Z]+)$ ]] &&
        printf '<logger name="%s" level="%s"/>\n' "${BASH_REMATCH[@]:1}"
    done
    echo '</included>'
  } >"$CONF/log-levels.xml"
}

write_config() {
  local seeds=,$seeds, for_clients=$POD_IP for_peers=$POD_IP broadcast=()
  [[ $outside && $EXPOSED_TO_CLIENTS ]] && for_clients=$outside
  [[ $outside && $EXPOSED_TO_PEERS ]] && for_peers=$outside
  # Cassandra knows itself among the seeds only by the address that it gives to peers. And
  # /etc/hosts gives the pod's own name every family, of which Java would take IPv4.
  if [[ $FAMILY == IPv6 || $EXPOSED_TO_PEERS ]]; then
    [[ $seeds =~ ^(.*,)"$POD_NAME"\.[^,]*(,.*)$ ]] &&
      seeds=${BASH_REMATCH[1]}$for_peers${BASH_REMATCH[2]}
    seeds=${seeds/,"$POD_IP",/,$for_peers,}
  fi
  seeds=${seeds:1:-1}
  [[ $EXPOSED_TO_PEERS ]] && broadcast=("broadcast_address: '$for_peers'")
  {
    settings &&
      printf '%s\n' "listen_address: '$POD_IP'" "broadcast_rpc_address: '$for_clients'" \
        "${broadcast[@]}" "seed_provider:" \
        "- class_name: org.apache.cassandra.locator.SimpleSeedProvider" \
        "  parameters:" "  - seeds: '$seeds'" "${bootstrap[@]}"
  } >"$CONF/cassandra.new" && mv "$CONF/cassandra.new" "$CONF/cassandra.yaml"
}

# Beside the JVM: marks the volume, then keeps the file that reloadSeeds reads up to date, until
# the member is fenced.
accompany() {
  local since
  trap - TERM INT USR1
  # Cassandra opens its CQL port only once its bootstrap is complete.
  until [[ -e $STATE/member ]]; do
    if (: <>"/dev/tcp/127.0.0.1/$CQL_PORT") 2>/dev/null && record member "${permit[id]}"; then
      say "this volume now holds a member"
    else
      sleep $POLL
    fi
  done
  until is_listed_in "$FENCED_FILE"; do
    member_seeds
    if [[ $line && $line != "$seeds" && $seeds != "$POD_IP,$line" ]]; then
      seeds=$line
      write_config
    fi
    sleep 1 &>/dev/null
  done
  say "this member is fenced; Cassandra drains and stops"
  kill -USR1 $$
  for ((since = SECONDS; SECONDS - since < DRAIN_SECONDS; )); do sleep 1 &>/dev/null; done
  say "Cassandra has not stopped in $DRAIN_SECONDS s, and is killed; its commit log is kept"
  kill -KILL "$jvm"
}

start_jvm() {
  LD_PRELOAD=$preload MALLOC_ARENA_MAX=${MALLOC_ARENA_MAX:-4} "$JAVA" "-javaagent:${jamm[0]}" \
    "-Djava.library.path=$HOME_DIR/lib/sigar-bin" "${flags[@]}" "${JVM_OPTIONS[@]}" "$@" \
    -cp "$CONF:$HOME_DIR/lib/*:$HOME_DIR/lib/$HOSTTYPE/*" \
    org.apache.cassandra.service.CassandraDaemon &
  jvm=$!
}

run_jvm() {
  local jamm=("$HOME_DIR"/lib/jamm-*.jar) jemalloc=(/usr/lib{,64,/*-linux-gnu}/libjemalloc.so.[12])
  local jvm= stopping= fencing= companions status preload=${LD_PRELOAD-}
  if ((${#jemalloc[@]})) && [[ -z $preload ]]; then
    preload=${jemalloc[0]}
    flags+=("-Dcassandra.libjemalloc=$preload")
  fi
  rm -f "$RUNTIME/errors"
  bash "$RUNTIME/commit-log.sh" open || exit
  prepare_archiving
  prepare_replay
  trap 'stopping=yes; [[ $jvm ]] && kill -TERM "$jvm" 2>/dev/null' TERM INT
  trap 'fencing=yes; kill -TERM "$jvm" 2>/dev/null' USR1
  start_jvm
  [[ $stopping ]] && kill -TERM "$jvm"
  accompany &
  companions=($!)
  bash "$RUNTIME/metrics.sh" &>/dev/null &
  companions+=($!)
  # A signal ends `wait` early; asked again, it gives the status of a JVM that has already gone.
  while kill -0 "$jvm" 2>/dev/null; do wait "$jvm"; done
  wait "$jvm"
  status=$?
  kill "${companions[@]}" 2>/dev/null
  bash "$RUNTIME/commit-log.sh" close
  if [[ $fencing ]]; then
    wait
    [[ $stopping ]] || exec bash "$RUNTIME/start.sh"
  fi
  [[ $stopping ]] || explain "$status"
  exit "$status"
}

# Kubernetes keeps only the end of the log, where stack traces would crowd out the cause.
explain() {
  local error=
  [[ -s $RUNTIME/errors ]] && error=$(tail -n 1 "$RUNTIME/errors")
  if (($1 == 137)); then
    say "Cassandra was killed, most likely for lack of memory"
  elif [[ $error ]]; then
    say "Cassandra exited with code $1; its last error: ${error:0:1000}"
  else
    say "Cassandra exited with code $1"
  fi
}

trap 'exit 143' TERM INT
# First, so that a member which fails any of the checks below can be fenced too.
await_unfencing
libraries=("$HOME_DIR"/lib/jamm-*.jar)
[[ -x $JAVA ]] || fail "this image has no Java at $JAVA"
((${#libraries[@]})) || fail "this image has no Cassandra in $HOME_DIR/lib"
# Another release line would open the volume behind the back of the upgrade's checks.
for library in "$HOME_DIR"/lib/{apache-cassandra,cassandra-all}-[0-9]*.jar; do
  [[ ${library##*/} == *-"$RELEASE_LINE".* ]] ||
    fail "this image has ${library##*/}, but the spec's version is of line $RELEASE_LINE"
done
refuse_open_ports
mkdir -p "$STATE" "$DATA/logs" || fail "cannot write to the data volume, $DATA"

flags=() bootstrap=()
choose_family
await_restore
await_address
if holds_member; then
  refuse_downgrade
  await_leave_to_return
  await_member_seeds
  # Without this, 5.0 refuses to go on with a rebuild that a restart has interrupted.
  flags+=(-Dcassandra.reset_bootstrap_progress=false)
  say "starting the member that this volume holds, with seeds $seeds"
else
  await_permit
  use_permit
  say "starting to ${permit[mode]} on permit ${permit[id]}, with seeds $seeds"
fi
# This comes with the permit, so it is read after it.
if [[ $EXPOSED_TO_PEERS && -s $INSIDE_FILE ]]; then
  say "peers get this pod's address until its next restart, as the member it replaces had $outside"
  EXPOSED_TO_PEERS=
fi
note_release_line
write_config && write_log_levels || fail "cannot write to $CONF"
run_jvm
