#!/bin/sh
# Usage: disk.sh RELEASE [full]
# Makes the files `disk` and `vmlinuz` in the working directory: that release of Debian, with its
# supervisors and a few ordinary services. A full disk also has AppArmor and the rest of Kubernetes.
# Runs as root. Any edit makes the cached guests stale.
set -eu
release=$1

packages='
    systemd systemd-sysv libpam-systemd dbus dbus-user-session udev kmod
    linux-image-cloud-amd64 tiny-initramfs
    docker.io containerd containernetworking-plugins podman crun iptables
    cron nginx-light openssh-client openssh-server
    curl procps zstd
'
[ "$release" = bookworm ] || packages="$packages docker-cli"
# Debian has no kubelet, and Debian 12 only the first Compose. Later Composes need a newer Docker.
from_conda='kubernetes-node=1.34 docker-compose=2.29'
programs=kubelet
if [ "${2-}" = full ]; then
    packages="$packages apparmor openssl"
    from_conda="$from_conda kubernetes-server=1.34 kubernetes-client=1.34 etcd"
    programs="$programs etcd kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubectl"
fi

trap 'rm -rf --one-file-system root conda' EXIT
trap 'exit 1' HUP INT TERM

mmdebstrap --quiet --variant=apt --include="$packages" \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    "$release" root
cp root/boot/vmlinuz-* vmlinuz

# shellcheck disable=SC2086 # It is a list.
micromamba create -qy --no-deps --root-prefix "$PWD/conda" -n guest -c conda-forge $from_conda
for program in $programs; do
    install "conda/envs/guest/bin/$program" root/usr/bin/
done
install -D -t root/usr/libexec/docker/cli-plugins conda/envs/guest/bin/docker-compose

chroot root useradd --create-home --shell /bin/bash --uid 1000 tester
mke2fs -q -t ext4 -d root disk 4G
chown --reference=. disk vmlinuz
