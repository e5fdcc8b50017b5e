# scripts/generate makes this file from deploy/sidecar/kubeconfig.yaml.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: any
spec:
  jobTemplate:
    spec:
      template:
        spec:
          initContainers:
            - name: informerd
              env:
                - {name: INFORMERD_WRITE_KUBECONFIG, value: /var/run/informerd/kubeconfig}
                # The app may run as another user.
                - {name: INFORMERD_WORLD_READABLE_KUBECONFIG, value: "true"}
              volumeMounts:
                - {name: informerd-kubeconfig, mountPath: /var/run/informerd}
          volumes:
            - name: informerd-kubeconfig
              emptyDir: {medium: Memory, sizeLimit: 1Mi}
