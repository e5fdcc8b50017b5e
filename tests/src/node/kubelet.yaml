apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failSwapOn: false
volumePluginDir: /var/lib/kubelet/volume-plugins
authentication:
  x509: {clientCAFile: /run/node/ca.crt}
resolvConf: ""
clusterDomain: cluster.local
clusterDNS: [192.0.2.1]
# A changed ConfigMap or Secret reaches its pods in this time, which is a minute by default.
syncFrequency: 3s
# A host whose disk is nearly full must not cost the node its images or pods.
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 1Mi}
