#!/bin/sh
# Installs what Qt needs on Debian and Ubuntu; with "test", also a virtual screen, locales and a browser.
set -eu
command -v apt-get >/dev/null || exit 0

packages="libdbus-1-3 libegl1 libfontconfig1 libgl1 libgl1-mesa-dri libxcb-cursor0 libxcb-icccm4
libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0 libxcb-xfixes0
libxcb-xinerama0 libxkbcommon-x11-0 fonts-dejavu-core"
python3 -c "import ensurepip" 2>/dev/null || packages="$packages python3-venv"
if [ "${1:-}" = test ]; then
    packages="$packages locales xauth xvfb"
    # Ubuntu has Chromium only as a snap. Without it, the browser test skips.
    if grep -qx ID=debian /etc/os-release; then packages="$packages chromium"; fi
fi

missing=""
for package in $packages; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q "ok installed" ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing system packages:$missing"
sudo=""
[ "$(id -u)" -eq 0 ] || sudo=sudo
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $missing
