# Adds informerd to each workload that has the label informerd=sidecar, and makes it the app's
# in-cluster apiserver. docs/sidecar.md is the guide.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

components: [../sidecar/container]

resources: [app.yaml]

patches:
  - path: tls.yaml
    target:
      kind: Deployment|StatefulSet|DaemonSet|Job
      labelSelector: informerd=sidecar
  - path: tls-cronjob.yaml
    target: {kind: CronJob, labelSelector: informerd=sidecar}
  - path: tls-pod.yaml
    target: {kind: Pod, labelSelector: informerd=sidecar}

# A patch would have to know the names of the app's containers.
# Kustomize takes a variable's name for a regular expression. The anchors spare longer names, and
# `|\^` lets it find the entry that it creates, which is at first named by the expression itself.
replacements:
  - source: {name: informerd-app, fieldPath: spec.host}
    targets:
      - select: {group: apps, labelSelector: informerd=sidecar}
        fieldPaths: &host ['spec.template.spec.containers.*.env.[name=^KUBERNETES_SERVICE_HOST$|\^]']
        options: {create: true}
      - select: {kind: Job, labelSelector: informerd=sidecar}
        fieldPaths: *host
        options: {create: true}
      - select: {kind: CronJob, labelSelector: informerd=sidecar}
        fieldPaths: ['spec.jobTemplate.spec.template.spec.containers.*.env.[name=^KUBERNETES_SERVICE_HOST$|\^]']
        options: {create: true}
      - select: {kind: Pod, labelSelector: informerd=sidecar}
        fieldPaths: ['spec.containers.*.env.[name=^KUBERNETES_SERVICE_HOST$|\^]']
        options: {create: true}
  - source: {name: informerd-app, fieldPath: spec.port}
    targets:
      - select: {group: apps, labelSelector: informerd=sidecar}
        fieldPaths: &port ['spec.template.spec.containers.*.env.[name=^KUBERNETES_SERVICE_PORT$|\^]']
        options: {create: true}
      - select: {kind: Job, labelSelector: informerd=sidecar}
        fieldPaths: *port
        options: {create: true}
      - select: {kind: CronJob, labelSelector: informerd=sidecar}
        fieldPaths: ['spec.jobTemplate.spec.template.spec.containers.*.env.[name=^KUBERNETES_SERVICE_PORT$|\^]']
        options: {create: true}
      - select: {kind: Pod, labelSelector: informerd=sidecar}
        fieldPaths: ['spec.containers.*.env.[name=^KUBERNETES_SERVICE_PORT$|\^]']
        options: {create: true}
  - source: {name: informerd-app, fieldPath: spec.mount}
    targets:
      - select: {group: apps, labelSelector: informerd=sidecar}
        fieldPaths: &mount ["spec.template.spec.containers.*.volumeMounts.[name=informerd-account]"]
        options: {create: true}
      - select: {kind: Job, labelSelector: informerd=sidecar}
        fieldPaths: *mount
        options: {create: true}
      - select: {kind: CronJob, labelSelector: informerd=sidecar}
        fieldPaths: ["spec.jobTemplate.spec.template.spec.containers.*.volumeMounts.[name=informerd-account]"]
        options: {create: true}
      - select: {kind: Pod, labelSelector: informerd=sidecar}
        fieldPaths: ["spec.containers.*.volumeMounts.[name=informerd-account]"]
        options: {create: true}
