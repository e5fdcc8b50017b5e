#!/usr/bin/env bash
# Runs in a node, and loads its images. Each has one of the host's programs, or two, and no more.
#
#   images.sh INFORMERD-VERSION
set -euo pipefail
until [[ -S /run/containerd/containerd.sock ]]; do sleep 0.05; done
mkdir /run/node/images
cd /run/node/images

# Usage: load NAME ENTRY-POINT LAYER... The entry point is in JSON, and each layer is a folder.
load() {
  local name=$1 entry_point=$2 layer files='' digests=''
  shift 2
  for layer in "$@"; do
    if [[ ! -e $layer.tar ]]; then
      tar --create --file "$layer.tar" --directory "$layer" .
      sha256sum "$layer.tar" | cut -d ' ' -f 1 >"$layer.digest"
    fi
    files+=,\"$layer.tar\" digests+=,\"sha256:$(<"$layer.digest")\"
  done
  cat >config.json <<END
{
  "architecture": "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')",
  "os": "linux",
  "config": {"Env": ["PATH=/bin"], "Entrypoint": $entry_point},
  "rootfs": {"type": "layers", "diff_ids": [${digests#,}]}
}
END
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$name\"], \"Layers\": [${files#,}]}]" >manifest.json
  tar --create manifest.json config.json "${@/%/.tar}" | ctr images import -
}

mkdir -p busybox/{bin,tmp} kubectl/{bin,lib,lib64}
chmod 1777 busybox/tmp
cp "$(type -P busybox)" busybox/bin
busybox/bin/busybox --install busybox/bin
cp /run/programs/kubectl kubectl/bin
# conda-forge's kubectl uses no library, but still asks for the loader.
for loader in /lib/ld-linux-*.so.* /lib64/ld-linux-*.so.*; do
  [[ ! -e $loader ]] || cp "$loader" "kubectl$loader"
done

load pause:1 '["sleep", "2147483647"]' busybox
load busybox:1.35 null busybox
load registry.k8s.io/kubectl:v1.34.3 '["kubectl"]' kubectl
load toolbox:1 null kubectl busybox

if [[ -e /run/programs/image.tar ]]; then
  ctr images import /run/programs/image.tar
  ctr images tag docker.io/library/informerd:test {docker.io/library,registry.example.com}/informerd:"$1"
fi
rm -r /run/node/images
