#!/bin/busybox sh
# shellcheck shell=dash
# PID 1 of the guest. If it fails, the kernel panics, and the host sees no exit status.
set -eu

export PATH=/bin HOME=/root
export SIGNAL_TRACE_BIN=/bin/signal-trace SIGNAL_TRACE_FIXTURE=/bin/fixture
/bin/busybox --install -s /bin

chmod 755 /
mkdir -p /dev /etc /proc /root /sys /tmp /usr
ln -s /bin /usr/bin
printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/sh >/etc/passwd
printf '%s\n' root:x:0: nogroup:x:65534: >/etc/group

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts
mount -t devpts -o ptmxmode=666 devpts /dev/pts
ln -s /proc/self/fd /dev/fd
mount -t tmpfs tmpfs /tmp
mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
ip link set lo up
hostname guest

echo "guest: Linux $(uname -r)"
status=0
setsid sh /command </dev/null || status=$?
echo "guest: exit status $status"

# Changing the terminal's settings waits for its output to drain.
stty -echo
poweroff -f
