#!/usr/bin/env bash
# The outside of a node: its cgroups and namespaces. It needs root.
#
#   host.sh check                        fails, saying why, if this machine allows no node
#   host.sh start FOLDER [NAME PATH]...  becomes the node, which has FOLDER at /run/node and each
#                                        PATH at /run/programs/NAME
#   host.sh stop FOLDER                  ends the node's processes, and removes its cgroups and FOLDER
set -euo pipefail

# The node's root is this user of the host. The kubelet sets every sysctl that it may, and as the
# host's root that would include the host's.
owner=1000000

is_cgroup_v2() {
  [[ -e /sys/fs/cgroup/cgroup.controllers ]]
}

# Prints the folders of the cgroups called $1.
cgroups() {
  local controllers own
  while IFS=: read -r _ controllers own; do
    if is_cgroup_v2; then
      # Beside our own, since a cgroup with processes can't give controllers to a child.
      [[ -n $controllers ]] || echo "/sys/fs/cgroup${own%/*}/$1"
    elif [[ -n $controllers ]]; then
      echo "/sys/fs/cgroup/${controllers#name=}${own%/}/$1"
    fi
  done </proc/self/cgroup
}

fail() {
  echo "$*" >&2
  exit 1
}

check() {
  local folder controller
  ((EUID == 0)) || fail "a node needs root"
  [[ -n $(type -P apt-get) ]] || fail "a node needs Debian's packages, and so apt-get"
  { unshare --mount mount -t tmpfs run /run && unshare --user --map-root-user --net --pid --fork --mount-proc true; } ||
    fail "a node needs the right to make namespaces and mounts"
  [[ $(stat --file-system --format %T "${TMPDIR:-/tmp}") != overlayfs ]] ||
    fail "a node needs a TMPDIR that is not on overlayfs"
  for folder in $(cgroups ''); do
    [[ -w $folder ]] || fail "a node needs the right to make a cgroup in $folder"
    is_cgroup_v2 || continue
    for controller in cpu cpuset memory pids; do
      grep -qw "$controller" "$folder/cgroup.subtree_control" ||
        fail "a node needs $controller in ${folder}cgroup.subtree_control"
    done
  done
}

start() {
  local folder file
  TMPDIR=$1 check
  for folder in $(cgroups "${1##*/}"); do
    mkdir "$folder"
    for file in cpuset.cpus cpuset.mems; do
      is_cgroup_v2 || [[ ! -e $folder/$file ]] || cat "$folder/../$file" >"$folder/$file"
    done
    for file in . tasks cgroup.procs cgroup.threads cgroup.subtree_control; do
      [[ ! -e $folder/$file ]] || chown "$owner:$owner" "$folder/$file"
    done
    echo $$ >"$folder/cgroup.procs"
  done
  ! is_cgroup_v2 || export CGROUP_V2=true
  chown -R "$owner:$owner" "$1"
  exec unshare --mount --propagation private "$0" isolate "$@"
}

# Runs in a mount namespace of its own, and still as the host's root.
isolate() {
  local holder
  # A user namespace can't remove the mounts that it inherits.
  umount --recursive /sys/fs/cgroup
  # This hides the host's sockets, and puts our files where no closed home folder is in the way.
  mount -t tmpfs -o "uid=$owner,gid=$owner,mode=755" run /run
  mount --mkdir --bind "$1" /run/node
  shift
  mkdir /run/programs
  while (($#)); do
    if [[ -d $2 ]]; then mkdir "/run/programs/$1"; else touch "/run/programs/$1"; fi
    mount --bind -o ro "$2" "/run/programs/$1"
    shift 2
  done

  # Only a process outside a user namespace can map more than one user into it.
  unshare --user sleep infinity &
  holder=$!
  while [[ /proc/$holder/ns/user -ef /proc/self/ns/user ]]; do sleep 0.01; done
  echo "0 $owner 65536" | tee "/proc/$holder/uid_map" >"/proc/$holder/gid_map"
  exec 3<"/proc/$holder/ns/user"
  kill "$holder"
  wait "$holder" || true

  cd /
  exec nsenter --user=/proc/self/fd/3 unshare --net --mount --cgroup --uts --ipc bash /run/node/init.sh
}

stop() {
  local folder processes
  # With an empty name, the cgroups would be our own.
  [[ ${1##*/} == informerd-?* ]] || fail "$1 is no node's folder"
  for folder in $(cgroups "${1##*/}"); do
    # A cgroup is busy until its processes are gone.
    for _ in {1..600}; do
      [[ -d $folder ]] || break
      mapfile -t processes < <(find "$folder" -name cgroup.procs -exec cat {} +)
      kill -KILL "${processes[@]}" || true
      find "$folder" -depth -type d -delete || sleep 0.1
    done 2>/dev/null
  done
  rm -rf "$1"
}

case ${1:-} in
  check | start | isolate | stop) "$@" ;;
  *) fail "usage: host.sh check | start FOLDER [NAME PATH]... | stop FOLDER" ;;
esac
