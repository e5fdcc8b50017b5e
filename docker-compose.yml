# A control plane with sample objects, and informerd in front of it at https://127.0.0.1:8443.
# docs/shared-service.md says how to use it.
name: informerd

services:
  credentials:
    # For its openssl.
    image: buildpack-deps:bookworm-curl
    command: [sh, /compose/credentials.sh]
    environment:
      APISERVER: https://apiserver:6443
      INFORMERD: https://127.0.0.1:8443
    volumes:
      - ./deploy/compose:/compose:ro
      - cluster-credentials:/credentials/cluster
      - informerd-credentials:/credentials/informerd

  etcd:
    image: registry.k8s.io/etcd:3.5.16-0
    command:
      - etcd
      - --data-dir=/data
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --listen-peer-urls=http://127.0.0.1:2380
      - --experimental-watch-progress-notify-interval=5s
    volumes:
      - etcd:/data

  apiserver:
    image: registry.k8s.io/kube-apiserver:v1.34.3
    command:
      - kube-apiserver
      - --etcd-servers=http://etcd:2379
      - --bind-address=0.0.0.0
      - --secure-port=6443
      - --advertise-address=127.0.0.1
      - --endpoint-reconciler-type=none
      - --authorization-mode=RBAC
      - --token-auth-file=/credentials/tokens.csv
      - --tls-cert-file=/credentials/tls.crt
      - --tls-private-key-file=/credentials/tls.key
      - --service-account-issuer=https://kubernetes.default.svc
      - --service-account-key-file=/credentials/accounts.key
      - --service-account-signing-key-file=/credentials/accounts.key
      - --service-cluster-ip-range=10.96.0.0/16
      # No controller makes the default service accounts.
      - --disable-admission-plugins=ServiceAccount
    volumes:
      - cluster-credentials:/credentials:ro
    depends_on:
      credentials: {condition: service_completed_successfully}
      etcd: {condition: service_started}

  samples:
    image: registry.k8s.io/kubectl:v1.34.3
    command:
      - apply
      - --kubeconfig=/credentials/admin.kubeconfig
      - --filename=/compose/samples.yaml
      # Last, so that informerd is ready only once the samples are there.
      - --filename=/compose/rbac.yaml
    # Until the apiserver is up. Its image has nothing to run a health check with.
    restart: on-failure
    volumes:
      - ./deploy/compose:/compose:ro
      - cluster-credentials:/credentials:ro
    depends_on: [apiserver]

  informerd:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    command:
      - serve
      - --kubeconfig=/credentials/kubeconfig
      # The port is published, so each caller must show who they are.
      - --auth=caller
      - --listen=0.0.0.0:8443
      - --admin-listen=0.0.0.0:8002
      - --tls-cert=/credentials/tls.crt
      - --tls-key=/credentials/tls.key
      - --resource=namespaces,pods,configmaps,deployments.apps
      - --access-log
    ports:
      - 127.0.0.1:8443:8443
      - 127.0.0.1:8002:8002
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 20s
    volumes:
      - informerd-credentials:/credentials:ro
    depends_on: [apiserver]

volumes:
  cluster-credentials:
  informerd-credentials:
  etcd:
