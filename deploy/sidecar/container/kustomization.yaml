# What both sidecar components share. Use one of them, not this.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: container.yaml
    target:
      kind: Deployment|StatefulSet|DaemonSet|Job
      labelSelector: informerd=sidecar
  - path: container-cronjob.yaml
    target: {kind: CronJob, labelSelector: informerd=sidecar}
  - path: container-pod.yaml
    target: {kind: Pod, labelSelector: informerd=sidecar}
