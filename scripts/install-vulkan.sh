#!/bin/sh
# Installs the Vulkan loader and Mesa's drivers, unless some Vulkan driver is there already.
set -eu

for driver in /usr/share/vulkan/icd.d/*.json /etc/vulkan/icd.d/*.json; do
    [ -e "$driver" ] && exit 0
done
if ! command -v apt-get > /dev/null; then
    echo "The GPU tests need a Vulkan driver: install Mesa's lavapipe." >&2
    exit 1
fi

echo "The GPU tests need a Vulkan driver. Installing mesa-vulkan-drivers with apt-get."
as_root=$([ "$(id -u)" = 0 ] || echo sudo)
$as_root apt-get update -qq
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    libvulkan1 mesa-vulkan-drivers
