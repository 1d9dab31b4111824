#!/bin/sh
# Runs a shell command in the Debian of the guest's disk, where the guest's programs are in
# /opt/guest. It is called once.
set -eu

mkdir /debian
mount -t ext4 /dev/nvme0n1 /debian
mkdir -p /debian/opt/guest
mount -o bind /bin /debian/opt/guest
for folder in dev proc sys tmp; do
    mount -o rbind "/$folder" "/debian/$folder"
done
cp /etc/passwd /etc/group /debian/etc/
tar -xf /bin/fixtures.tar -C /debian
for module in inet tcp unix; do
    insmod "/debian/modules/${module}_diag.ko"*
done

export PATH=/usr/bin:/bin:/opt/guest SIGNAL_TRACE_PREBUILT=/prebuilt
export SIGNAL_TRACE_BIN=/opt/guest/signal-trace SIGNAL_TRACE_FIXTURE=/opt/guest/fixture
exec /bin/chroot /debian /bin/sh -c "$1"
