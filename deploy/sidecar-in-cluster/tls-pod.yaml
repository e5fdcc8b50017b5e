# scripts/generate makes this file from deploy/sidecar-in-cluster/tls.yaml.
apiVersion: v1
kind: Pod
metadata:
  name: any
spec:
  initContainers:
    - name: informerd
      env:
        - {name: INFORMERD_TLS_CERT, value: /etc/informerd/tls/tls.crt}
        - {name: INFORMERD_TLS_KEY, value: /etc/informerd/tls/tls.key}
      volumeMounts:
        - {name: informerd-tls, mountPath: /etc/informerd/tls, readOnly: true}
  volumes:
    - name: informerd-tls
      secret: {secretName: informerd-tls}
    # The usual volume of a service account, with another authority to trust.
    - name: informerd-account
      projected:
        sources:
          - serviceAccountToken: {path: token}
          - secret:
              name: informerd-tls
              items: [{key: ca.crt, path: ca.crt}]
          - downwardAPI:
              items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
