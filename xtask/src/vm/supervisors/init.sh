#!/bin/busybox sh
# shellcheck shell=dash
# The first PID 1 of the supervisors' guest. It configures the disk, and hands over to its systemd.
set -eu

export PATH=/sbin
/bin/busybox mkdir -p /dev /disk /sbin
/bin/busybox --install -s /sbin
mount -t devtmpfs devtmpfs /dev
until [ -e /dev/nvme0n1 ]; do sleep 0.1; done
mount -t ext4 -o noinit_itable /dev/nvme0n1 /disk

# Writes standard input to a file on the disk.
put() {
    mkdir -p "/disk${1%/*}"
    cat >"/disk$1"
}

start_at_boot() {
    ln -s "../$1" /disk/etc/systemd/system/multi-user.target.wants/
}

configure() {
    mkdir -p /disk/opt/guest /disk/etc/kubernetes/manifests
    cp /bin/* /disk/opt/guest/
    echo guest | put /etc/hostname
    echo '127.0.0.1 localhost guest' | put /etc/hosts
    echo '{"bridge": "none", "iptables": false}' | put /etc/docker/daemon.json
    # The console is the tests', and the rest would only slow a boot.
    for unit in serial-getty@ttyS0.service getty-static.service timers.target \
        podman-auto-update.service podman-restart.service e2scrub_reap.service apparmor.service; do
        ln -s /dev/null "/disk/etc/systemd/system/$unit"
    done
    # It complains on the console that the guest has no vsock.
    mkdir -p /disk/etc/systemd/system-generators
    ln -s /dev/null /disk/etc/systemd/system-generators/systemd-ssh-generator

    put /etc/systemd/system/guest.service <<'END'
[Service]
Environment=HOME=/root PATH=/usr/sbin:/usr/bin:/opt/guest
ExecStart=/opt/guest/run.sh
StandardOutput=file:/dev/console
StandardError=inherit
END
    start_at_boot guest.service

    # By default it ends when idle, and it is slow to start.
    put /etc/systemd/system/podman.service.d/stay.conf <<'END'
[Service]
ExecStart=
ExecStart=/usr/bin/podman system service --time 0
END
    # Debian 12 enables it, and its socket with it, and 13 does not.
    start_at_boot podman.service

    put /etc/containerd/config.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/fixture:latest"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "/etc/kubernetes/cni"
END
    put /etc/kubernetes/cni/pods.conf <<'END'
{"cniVersion": "0.4.0", "name": "pods", "type": "ptp",
 "ipam": {"type": "host-local", "subnet": "10.88.1.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}
END

    # With no API server, it runs the pods whose manifests are in a folder.
    put /etc/kubernetes/kubelet.yaml <<'END'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: /etc/kubernetes/manifests
cgroupDriver: systemd
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
enableServer: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
resolvConf: ""
END
    put /etc/systemd/system/kubelet.service <<'END'
[Unit]
After=containerd.service
[Service]
EnvironmentFile=-/etc/default/kubelet
ExecStart=/usr/bin/kubelet --config /etc/kubernetes/kubelet.yaml --housekeeping-interval 10m $OPTIONS
END
    start_at_boot kubelet.service
}

[ -d /disk/opt/guest ] || configure
put /opt/guest/command </command
umount /dev
exec switch_root /disk /lib/systemd/systemd
