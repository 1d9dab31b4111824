#!/bin/sh
# Makes the files `disk` and `vmlinuz` in the working directory: a Debian 12 with its supervisors
# and a few ordinary services. Runs as root. Any edit makes the cached guest stale.
set -eu

packages='
    systemd systemd-sysv libpam-systemd dbus dbus-user-session udev kmod
    linux-image-cloud-amd64 tiny-initramfs
    docker.io containerd podman crun iptables
    cron nginx-light openssh-client openssh-server
    curl procps zstd
'
# Debian has no kubelet, and only the first Compose. Later Composes need a newer Docker.
from_conda='kubernetes-node=1.34 docker-compose=2.29'

trap 'rm -rf --one-file-system root conda' EXIT
trap 'exit 1' HUP INT TERM

mmdebstrap --quiet --variant=apt --include="$packages" \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    bookworm root
cp root/boot/vmlinuz-* vmlinuz

# shellcheck disable=SC2086 # It is a list.
micromamba create -qy --no-deps --root-prefix "$PWD/conda" -n guest -c conda-forge $from_conda
install conda/envs/guest/bin/kubelet root/usr/bin/
install -D -t root/usr/libexec/docker/cli-plugins conda/envs/guest/bin/docker-compose

chroot root useradd --create-home --shell /bin/bash --uid 1000 tester
mke2fs -q -t ext4 -d root disk 4G
chown --reference=. disk vmlinuz
