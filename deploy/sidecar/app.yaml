# What each of the app's containers gains. This object itself is not in the output.
apiVersion: informerd.local/v1
kind: Values
metadata:
  name: informerd-app
  annotations:
    config.kubernetes.io/local-config: "true"
spec:
  kubeconfig: {name: KUBECONFIG, value: /var/run/informerd/kubeconfig}
  mount: {name: informerd-kubeconfig, mountPath: /var/run/informerd, readOnly: true}
