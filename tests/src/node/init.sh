#!/usr/bin/env bash
# The inside of a node. It furnishes the new namespaces, runs the daemons, and ends if one of them does.
set -euo pipefail
cd /run/node
# shellcheck source=/dev/null
source environment

mount_cgroups() {
  local controllers
  if [[ -n ${CGROUP_V2:-} ]]; then
    mount -t cgroup2 cgroup /sys/fs/cgroup
    # Only a cgroup without processes can give controllers to its children.
    mkdir /sys/fs/cgroup/daemons
    echo $$ >/sys/fs/cgroup/daemons/cgroup.procs
    echo +cpu +cpuset +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
    return
  fi
  mount -t tmpfs cgroup /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    [[ -z $controllers ]] ||
      mount --mkdir -t cgroup -o "${controllers/name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done </proc/self/cgroup
}

# The pid namespace comes last, since its parent has to leave the topmost cgroup too.
if (($$ != 1)); then
  mount -t sysfs sysfs /sys
  mount_cgroups
  exec unshare --pid --fork --kill-child bash "$0"
fi

mount -t proc proc /proc
mkdir -p var/lib var/log bin
mount --bind var/lib /var/lib
mount --bind var/log /var/log
# With no name server, the pull of an image that was not loaded fails at once.
touch resolv.conf
[[ ! -e /etc/resolv.conf ]] || mount --bind resolv.conf /etc/resolv.conf
mount --make-rshared /

for name in ip{,6}tables{,-save,-restore}; do
  ln -s "$(type -P xtables-nft-multi)" "bin/$name"
done

# Both ends of the pair are in here, so the default route, which Services need, leads nowhere.
busybox hostname "$NODE_NAME"
busybox ip link add eth0 type veth
for link in lo eth0 veth0; do busybox ip link set "$link" up; done
busybox ip address add "$NODE_ADDRESS/24" dev eth0
busybox ip route add default dev eth0
echo 1 >/proc/sys/net/ipv4/ip_forward

containerd --config containerd.toml &>containerd.log &

# The control plane starts in this network, and only then are there credentials.
touch has-network
until [[ -e has-control-plane ]]; do sleep 0.05; done

# A test that makes the file `restarts` may kill these two.
restarting() {
  "$@" || true
  while [[ -e restarts ]]; do "$@" || sleep 1; done
}

restarting kubelet --config kubelet.yaml --kubeconfig kubelet.kubeconfig --node-ip "$NODE_ADDRESS" &>kubelet.log &
# The zeros leave alone what only the host's root may set.
restarting kube-proxy --kubeconfig kube-proxy.kubeconfig --cluster-cidr 10.244.0.0/24 --oom-score-adj 0 \
  --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 \
  &>kube-proxy.log &

wait -n || true
tail -n 20 containerd.log kubelet.log kube-proxy.log
exit 1
