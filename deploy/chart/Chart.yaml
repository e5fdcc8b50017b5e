apiVersion: v2
name: informerd
description: A caching read proxy for the Kubernetes API, shared by callers with different rights.
type: application
version: 0.2.0
appVersion: 0.2.0
# For the sleep action of preStop.
kubeVersion: ">=1.30.0-0"
