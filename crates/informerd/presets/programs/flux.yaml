# kustomize-controller and helm-controller also watch the metadata of all ConfigMaps.
- "*.helm.toolkit.fluxcd.io"
- "*.image.toolkit.fluxcd.io"
- "*.kustomize.toolkit.fluxcd.io"
- "*.notification.toolkit.fluxcd.io"
- "*.source.toolkit.fluxcd.io"
- configmaps.
