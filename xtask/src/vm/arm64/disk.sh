#!/bin/sh
# Makes the files `disk`, `vmlinuz` and `busybox` in the working directory, from a release of Debian
# and an architecture. The packages are only unpacked, so nothing of theirs runs here. Runs as root.
# Any edit makes the cached guest stale.
set -eu
release=$1 architecture=$2

packages="
    linux-image-cloud-$architecture busybox-static
    bash coreutils curl dash util-linux
    default-jdk-headless nodejs python3
"

trap 'rm -rf --one-file-system root' EXIT
trap 'exit 1' HUP INT TERM

mmdebstrap --quiet --variant=extract --skip=check/qemu --architectures="$architecture" \
    --include="$packages" "$release" root
mv root/boot/vmlinuz-* vmlinuz
find root/bin/ root/usr/bin/ -name busybox -exec cp {} . ';'

# Of the kernel's modules, only those that describe sockets are loaded.
mkdir root/modules
find root -name '*_diag.ko*' -exec cp -n {} root/modules ';' 2>/dev/null
rm -rf root/lib/modules root/usr/lib/modules root/usr/share/doc root/usr/share/locale

# What the packages' own scripts would have done.
for program in java jstack; do
    ln -s "/usr/lib/jvm/default-java/bin/$program" root/usr/bin/
done

mke2fs -q -t ext4 -d root disk 1G
chown --reference=. disk vmlinuz busybox
