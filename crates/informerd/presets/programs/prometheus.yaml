# The roles of kubernetes_sd_configs, and namespaces for attach_metadata.
- endpoints.
- namespaces.
- nodes.
- pods.
- services.
- endpointslices.discovery.k8s.io
- ingresses.networking.k8s.io
