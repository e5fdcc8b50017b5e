#!/bin/sh
# Runs a command under a read-only root that has the host's programs and the given mounts. It must
# be started in a mount namespace of its own.
#
#   container.sh EMPTY-FOLDER [SOURCE TARGET ro|rw]... -- COMMAND...
set -eu

root=$1
shift
mount -t tmpfs root "$root"

for folder in /bin /lib /lib64 /usr /etc/ssl /dev /proc /sys; do
  if [ -e "$folder" ]; then
    mkdir -p "$root$folder"
    mount --rbind "$folder" "$root$folder"
  fi
done

while [ "$1" != -- ]; do
  mkdir -p "$root${2%/*}"
  if [ -d "$1" ]; then mkdir -p "$root$2"; else touch "$root$2"; fi
  mount --bind -o "$3" "$1" "$root$2"
  shift 3
done
shift

mount -o remount,bind,ro "$root"
exec unshare --map-root-user --root "$root" --wd / "$@"
