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
        # On the pod, so that informerd writes the kubeconfig as the user who reads it.
        runAsUser: 10001
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app
          image: registry.k8s.io/kubectl:v1.34.3
          args: [get, pods, --watch]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
