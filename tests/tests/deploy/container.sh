#!/bin/sh
# Runs a command under a read-only root that has an image's files and the given mounts. If the
# image's folder is empty text, the host's programs stand in for it. It must be started in a mount
# namespace of its own.
#
#   container.sh EMPTY-FOLDER IMAGE-FOLDER UID:GID [SOURCE TARGET ro|rw]... -- COMMAND...
set -eu

root=$1 image=$2 user=$3
shift 3
mount -t tmpfs root "$root"

if [ -n "$image" ]; then
  cp -R --preserve=mode "$image/." "$root"
  programs=''
else
  programs='/bin /lib /lib64 /usr /etc/ssl'
fi

for folder in $programs /dev /proc /sys; do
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
exec unshare --map-user "${user%:*}" --map-group "${user#*:}" --root "$root" --wd / "$@"
