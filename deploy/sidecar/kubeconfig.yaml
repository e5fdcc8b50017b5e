apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: informerd
          env:
            # Its mode is 0600, so the app must run as the same user.
            - {name: INFORMERD_WRITE_KUBECONFIG, value: /var/run/informerd/kubeconfig}
          volumeMounts:
            - {name: informerd-kubeconfig, mountPath: /var/run/informerd}
      volumes:
        - name: informerd-kubeconfig
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
