# scripts/generate makes this file from crates/informerd/presets/katalyst.yaml.
# Both are named after their node, so they need no index.
- customnoderesources.node.katalyst.kubewharf.io
- nodeprofiledescriptors.node.katalyst.kubewharf.io
