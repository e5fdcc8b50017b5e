# scripts/generate makes this file from deploy/sidecar/container/container.yaml.
apiVersion: v1
kind: Pod
metadata:
  name: any
spec:
  initContainers:
    - name: informerd
      image: informerd
      # A native sidecar: it starts before the app and stops after it.
      restartPolicy: Always
      args: [serve]
      # Variables, unlike arguments, can be patched one by one, and `informerd check` sees them.
      env:
        - {name: INFORMERD_CONFIG, value: /etc/informerd/config/config.yaml}
        - {name: INFORMERD_LISTEN, value: "127.0.0.1:8001"}
        - {name: INFORMERD_ADMIN_LISTEN, value: "0.0.0.0:8002"}
      ports:
        - {name: informerd-admin, containerPort: 8002}
      # The app is held back until this passes.
      startupProbe:
        httpGet: {path: /informerd/readyz, port: informerd-admin}
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 300
      readinessProbe:
        httpGet: {path: /informerd/readyz, port: informerd-admin}
        timeoutSeconds: 5
      livenessProbe:
        httpGet: {path: /informerd/livez, port: informerd-admin}
        timeoutSeconds: 5
      resources:
        requests: {cpu: 10m, memory: 64Mi}
        # The caches keep to 70% of this.
        limits: {memory: 256Mi}
      # No runAsUser: it is to be the pod's, if the pod names one.
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: informerd-config, mountPath: /etc/informerd/config, readOnly: true}
  volumes:
    - name: informerd-config
      configMap: {name: informerd}
