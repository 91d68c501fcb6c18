#!/usr/bin/env bash
# Installs the Debian packages that are named, or else all that the tests, the demo and the image builds need.
set -euo pipefail

packages=(
	# The sandbox
	bind9-host busybox-static dmidecode dnsmasq-base iproute2 iptables ipxe-qemu keepalived
	libvirt-clients libvirt-daemon-system netcat-openbsd nftables openssh-server ovmf procps
	qemu-efi-aarch64 qemu-system-arm qemu-system-x86 qemu-utils sudo
	# Images
	bzip2 ca-certificates cpio curl debian-archive-keyring dosfstools e2fsprogs fdisk grub-common
	grub-efi-amd64-bin grub-pc-bin isolinux kmod mmdebstrap mtools squashfs-tools syslinux
	syslinux-common xorriso xz-utils zstd
	# Checks, and clients that the simulators are held to
	prometheus python3-sushy redfishtool shellcheck
)
(($# == 0)) || packages=("$@")

installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
mapfile -t missing < <(printf '%s\n' "${packages[@]}" | grep -vxF "$installed")
((${#missing[@]})) || exit 0
((EUID == 0)) || exec sudo "$0" "$@"

# The sandbox runs daemons of its own, so the machine's are neither started now...
policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy ]]; then
	trap 'rm -f "$policy"' EXIT
	printf '#!/bin/sh\nexit 101\n' >"$policy"
	chmod +x "$policy"
fi

echo "Installing ${missing[*]}"
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"

# ...nor at the next boot.
[[ -d /run/systemd/system ]] || exit 0
for package in "${missing[@]}"; do
	case $package in
	openssh-server) units=(ssh.service) ;;
	libvirt-daemon-system) units=(libvirtd.service libvirt-guests.service) ;;
	prometheus) units=(prometheus.service) ;;
	nginx-light) units=(nginx.service) ;;
	*) continue ;;
	esac
	systemctl --quiet disable "${units[@]}"
	echo "Left off; to use it outside the sandbox: systemctl enable --now ${units[*]}"
done
