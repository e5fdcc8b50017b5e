#!/bin/sh
# Makes the certificates, tokens and kubeconfigs of docker-compose.yml, unless an earlier start has.
set -eu

cd /credentials
[ ! -e cluster/complete ] || exit 0

# informerd runs as another user. What keeps the files apart is who mounts which volume.
umask 022

new_key() {
  openssl ecparam -name prime256v1 -genkey -noout >"$1"
}

# A serving certificate in folder $1, for the names in $2.
certify() {
  new_key "$1/tls.key"
  openssl req -x509 -days 365 -subj "/CN=$1" -key "$1/tls.key" -out "$1/tls.crt" \
    -CA cluster/ca.crt -CAkey cluster/ca.key -addext "subjectAltName=$2" \
    -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth
}

# Adds the user $1 in group $2, and prints a kubeconfig with which they reach $3.
enrol() {
  token=$(openssl rand -hex 24)
  echo "$token,$1,$1,$2" >>cluster/tokens.csv
  cat <<EOF
apiVersion: v1
kind: Config
current-context: demo
contexts:
  - name: demo
    context: {cluster: demo, user: $1, namespace: shop}
clusters:
  - name: demo
    cluster:
      server: $3
      certificate-authority-data: $(base64 -w 0 cluster/ca.crt)
users:
  - name: $1
    user: {token: "$token"}
EOF
}

new_key cluster/accounts.key
new_key cluster/ca.key
openssl req -x509 -days 365 -subj "/CN=informerd demo" -key cluster/ca.key -out cluster/ca.crt \
  -addext keyUsage=critical,keyCertSign
certify cluster DNS:apiserver
certify informerd DNS:informerd,DNS:localhost,IP:127.0.0.1
rm cluster/ca.key

: >cluster/tokens.csv
enrol admin system:masters "$APISERVER" >cluster/admin.kubeconfig
enrol informerd caches "$APISERVER" >informerd/kubeconfig
enrol alice shopkeepers "$INFORMERD" >cluster/alice.kubeconfig

touch cluster/complete
