#!/bin/sh
# Installs the packages named, as root. The tests start servers of their own, so the services that
# come with the packages are neither started nor left enabled.
set -eu

policy=/usr/sbin/policy-rc.d
saved=$policy.before-xtask

new_services=
for service in haproxy nginx postgresql prometheus redis-server supervisor; do
    [ -e "/etc/init.d/$service" ] || new_services="$new_services $service"
done

finish() {
    rm -f "$policy"
    [ ! -e "$saved" ] || mv "$saved" "$policy"
    for service in $new_services; do
        [ ! -e "/etc/init.d/$service" ] || update-rc.d "$service" disable
    done
}

# One source that is out of reach need not stop the installation.
apt-get update -qq || true

# Packages ask this program before they start a service, and 101 means no.
[ ! -e "$policy" ] || mv -n "$policy" "$saved"
trap finish EXIT
trap 'exit 1' HUP INT TERM
printf '#!/bin/sh\nexit 101\n' >"$policy"
chmod 755 "$policy"

DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends --no-remove "$@"
