# What each of the app's containers gains. This object itself is not in the output.
apiVersion: informerd.local/v1
kind: Values
metadata:
  name: informerd-app
  annotations:
    config.kubernetes.io/local-config: "true"
spec:
  host: {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
  port: {name: KUBERNETES_SERVICE_PORT, value: "8001"}
  # The apiserver mounts the usual volume only in containers that have nothing at this path.
  mount:
    name: informerd-account
    mountPath: /var/run/secrets/kubernetes.io/serviceaccount
    readOnly: true
