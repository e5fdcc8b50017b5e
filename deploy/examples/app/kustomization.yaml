# An app that watches the pods of its namespace, for both sidecar examples.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [deployment.yaml, rbac.yaml]

configMapGenerator:
  - name: informerd
    files: [config.yaml]
