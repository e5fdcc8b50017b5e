# Adds informerd to each workload that has the label informerd=sidecar, and points KUBECONFIG at it.
# docs/sidecar.md is the guide.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

components: [container]

resources: [app.yaml]

patches:
  - path: kubeconfig.yaml
    target:
      kind: Deployment|StatefulSet|DaemonSet|Job
      labelSelector: informerd=sidecar
  - path: kubeconfig-cronjob.yaml
    target: {kind: CronJob, labelSelector: informerd=sidecar}
  - path: kubeconfig-pod.yaml
    target: {kind: Pod, labelSelector: informerd=sidecar}

# A patch would have to know the names of the app's containers.
# Kustomize takes a variable's name for a regular expression. The anchors spare longer names, and
# `|\^` lets it find the entry that it creates, which is at first named by the expression itself.
replacements:
  - source: {name: informerd-app, fieldPath: spec.kubeconfig}
    targets:
      - select: {group: apps, labelSelector: informerd=sidecar}
        fieldPaths: &kubeconfig ['spec.template.spec.containers.*.env.[name=^KUBECONFIG$|\^]']
        options: {create: true}
      - select: {kind: Job, labelSelector: informerd=sidecar}
        fieldPaths: *kubeconfig
        options: {create: true}
      - select: {kind: CronJob, labelSelector: informerd=sidecar}
        fieldPaths: ['spec.jobTemplate.spec.template.spec.containers.*.env.[name=^KUBECONFIG$|\^]']
        options: {create: true}
      - select: {kind: Pod, labelSelector: informerd=sidecar}
        fieldPaths: ['spec.containers.*.env.[name=^KUBECONFIG$|\^]']
        options: {create: true}
  - source: {name: informerd-app, fieldPath: spec.mount}
    targets:
      - select: {group: apps, labelSelector: informerd=sidecar}
        fieldPaths: &mount ["spec.template.spec.containers.*.volumeMounts.[name=informerd-kubeconfig]"]
        options: {create: true}
      - select: {kind: Job, labelSelector: informerd=sidecar}
        fieldPaths: *mount
        options: {create: true}
      - select: {kind: CronJob, labelSelector: informerd=sidecar}
        fieldPaths: ["spec.jobTemplate.spec.template.spec.containers.*.volumeMounts.[name=informerd-kubeconfig]"]
        options: {create: true}
      - select: {kind: Pod, labelSelector: informerd=sidecar}
        fieldPaths: ["spec.containers.*.volumeMounts.[name=informerd-kubeconfig]"]
        options: {create: true}
