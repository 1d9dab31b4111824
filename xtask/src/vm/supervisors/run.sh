#!/bin/sh
# What the supervisors' guest does once systemd is up: it runs `command`, which may call the
# functions below.
set -eu
cd /root

export SIGNAL_TRACE_BIN=/usr/bin/signal-trace SIGNAL_TRACE_FIXTURE=/opt/guest/fixture
export SIGNAL_TRACE_PATIENCE=2m

# Waits for the end of the boot.
booted() {
    systemctl is-system-running --wait >/dev/null || ! systemctl --failed >&2
}

# Installs the tool, and gives each container runtime the image localhost/fixture: busybox, and the
# fixture as `server`. The kubelet, which takes a stop signal from nowhere else, also gets a tag
# that declares SIGQUIT.
prepare() (
    mkdir -p image/bin
    cp /opt/guest/busybox image/bin/
    cp /opt/guest/fixture image/bin/server
    chroot image /bin/busybox --install -s /bin
    tar -cf image.tar -C image .
    booted
    dpkg --install /opt/guest/signal-trace.deb && podman import --quiet image.tar localhost/fixture &
    docker import --change 'CMD ["/bin/server"]' image.tar localhost/fixture
    printf 'FROM localhost/fixture\nSTOPSIGNAL SIGQUIT\n' | docker build -t localhost/fixture:SIGQUIT -
    docker save localhost/fixture | ctr --namespace k8s.io images import -
    wait $!
) >/dev/null

# Makes the guest a cluster, in which everything takes longer.
form_cluster() {
    cluster.sh
    SIGNAL_TRACE_PATIENCE=10m
}

# Spares a boot that needs no container the time that their supervisors take to start.
without_containers() {
    systemctl stop --no-block kubelet docker docker.socket containerd podman podman.socket
}

ending='poweroff --force --force'

# Has the guest end with an orderly reboot.
reboot_afterwards() {
    ending=reboot
}

echo "guest: Linux $(uname -r), $(systemctl --version | head -n 1)"
trap 'echo "guest: exit status $?"; stty -echo </dev/console; systemctl --no-block $ending' EXIT
# shellcheck source=/dev/null
. /opt/guest/command
