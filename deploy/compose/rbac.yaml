apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: informerd
rules:
  - apiGroups: [""]
    resources: [namespaces, pods, configmaps]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: informerd
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: informerd}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: informerd}
