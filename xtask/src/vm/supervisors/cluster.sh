#!/bin/sh
# Makes the guest a Kubernetes cluster of one node, which kubectl finds through /root/.kube/config.
# Nothing elects a leader or judges a node's health, for an emulated guest misses every deadline.
set -eu
cd /etc/kubernetes

node=10.88.0.1 pods=10.88.1.0/24 services=10.96.0.0/24
keys=$PWD config=/root/.kube/config

# Runs a program as the unit of the same name.
start() {
    systemd-run --quiet --unit "$1" --property Restart=always --setenv GOGC=400 "$@"
}

systemctl stop kubelet cron nginx
modprobe nf_conntrack
modprobe dummy numdummies=1
busybox ip address add $node/32 dev dummy0
busybox ip link set dummy0 up
busybox ip route add $services dev dummy0
# A client of a pod that is gone would otherwise wait for two minutes.
sysctl --quiet net.ipv4.tcp_syn_retries=3

# One key serves for everything, and whoever has the token may do anything.
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout key.pem -out cert.pem \
    -subj /CN=guest -addext subjectAltName=IP:$node 2>/dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
mkdir -p "${config%/*}"
cat >$config <<END
apiVersion: v1
kind: Config
clusters: [{name: guest, cluster: {server: "https://$node:6443", certificate-authority: $keys/cert.pem}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: guest, context: {cluster: guest, user: admin}}]
current-context: guest
END

start etcd --data-dir /run/etcd --heartbeat-interval 5000 --election-timeout 25000 \
    --logger zap --log-level error
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $node \
    --tls-cert-file "$keys/cert.pem" --tls-private-key-file "$keys/key.pem" \
    --token-auth-file "$keys/tokens.csv" --service-account-issuer https://guest \
    --service-account-key-file "$keys/cert.pem" --service-account-signing-key-file "$keys/key.pem" \
    --service-cluster-ip-range $services --kubelet-preferred-address-types InternalIP \
    --allow-privileged --disable-admission-plugins ServiceAccount,TaintNodesByCondition \
    --enable-priority-and-fairness=false --watch-cache=false --request-timeout 5m \
    --feature-gates SizeBasedListCostEstimate=false --etcd-compaction-interval 0
until curl --silent --fail --output /dev/null --cacert cert.pem --oauth2-bearer "$token" \
    https://$node:6443/readyz; do
    sleep 5
done

# `kubectl exec` and `kubectl debug` go through the kubelet's server.
sed -i '/^enableServer:/d; /^authentication:/d' kubelet.yaml
cat >>kubelet.yaml <<END
authentication: {webhook: {enabled: false}, anonymous: {enabled: true}}
tlsCertFile: $keys/cert.pem
tlsPrivateKeyFile: $keys/key.pem
END
echo "OPTIONS=--kubeconfig $config --node-ip $node" >/etc/default/kubelet
systemctl start kubelet
start kube-scheduler --kubeconfig $config --leader-elect=false --secure-port 0
start kube-controller-manager --kubeconfig $config --leader-elect=false --secure-port 0 \
    --controllers daemonset,deployment,replicaset,endpointslice
# As in a large cluster, a Service is some seconds behind its pods, however fast the guest is.
start kube-proxy --kubeconfig $config --cluster-cidr $pods --conntrack-max-per-core 0 \
    --iptables-min-sync-period 15s --iptables-sync-period 1h
kubectl create namespace shop >/dev/null
echo "guest: $(kubelet --version), $(etcd --version | head -n 1)"
