# Alice may do anything in the shop, and nothing in the bank. No kubelet runs, so pods stay Pending.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Namespace
metadata: {name: bank}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: shopkeepers, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: shopkeepers}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: prices, namespace: shop}
data: {tea: "3.50", coffee: "4.00"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers: [{name: web, image: registry.example.com/web:1}]
---
apiVersion: v1
kind: Pod
metadata: {name: web-1, namespace: shop, labels: {app: web}}
spec:
  containers: [{name: web, image: registry.example.com/web:1}]
---
apiVersion: v1
kind: Pod
metadata: {name: till-1, namespace: shop, labels: {app: till}}
spec:
  containers: [{name: till, image: registry.example.com/till:1}]
---
apiVersion: v1
kind: Pod
metadata: {name: vault-1, namespace: bank, labels: {app: vault}}
spec:
  containers: [{name: vault, image: registry.example.com/vault:1}]
