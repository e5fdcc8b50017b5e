apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: shop

resources: [../app]

components: [../../sidecar-in-cluster]

images:
  - name: informerd
    newName: registry.example.com/informerd
    newTag: 0.2.0
