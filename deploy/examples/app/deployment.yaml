apiVersion: apps/v1
kind: Deployment
metadata:
  name: watcher
  labels:
    informerd: sidecar
spec:
  selector:
    matchLabels: {app: watcher}
  template:
    metadata:
      labels: {app: watcher}
    spec:
      serviceAccountName: watcher
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app
          image: registry.k8s.io/kubectl:v1.34.3
          args: [get, pods, --watch]
          securityContext:
            runAsUser: 10001
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
