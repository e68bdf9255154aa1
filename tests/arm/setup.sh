#!/usr/bin/env bash
# Unpack qemu, Debian's arm64 Python and the aarch64 wheels into .tools/arm. Needs Debian 12, but not root.
set -euo pipefail
cd "$(dirname "$0")/../.."
arm="$PWD/.tools/arm"
rm -rf "$arm"

# unpack ARCHITECTURE FOLDER PACKAGE...: with dependencies, and apart from the system's own apt state.
unpack() {
    local apt="$arm/apt-$1"
    local options=(-qq -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o "APT::Sandbox::User=$(id -un)"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::State::Status=$apt/status" -o "Dir::Cache=$apt"
        -o Debug::NoLocking=true)
    mkdir -p "$apt/lists/partial" "$apt/archives/partial"
    touch "$apt/status"
    apt-get "${options[@]}" update
    apt-get "${options[@]}" install --yes --download-only --no-install-recommends "${@:3}"
    for package in "$apt"/archives/*.deb; do dpkg -x "$package" "$2"; done
    rm -r "$apt"
}

unpack "$(dpkg --print-architecture)" "$arm/qemu" qemu-user-static
unpack arm64 "$arm/root" python3.11 libstdc++6 libgomp1 zlib1g
.venv/bin/uv pip install --quiet --python .venv --target "$arm/site" --constraint requirements.lock \
    --python-platform aarch64-manylinux_2_28 --python-version 3.11 \
    --requirement pyproject.toml hypothesis onnx onnxruntime opencv-python-headless pytest

# ONNX Runtime crashes on import when /proc/cpuinfo describes the host.
mkdir -p "$arm/root/proc"
for core in $(seq 0 $(($(nproc --all) - 1))); do
    printf '%s\t: %s\n' processor "$core" Features 'fp asimd evtstrm crc32 cpuid' 'CPU implementer' 0x41 \
        'CPU architecture' 8 'CPU variant' 0x0 'CPU part' 0xd08 'CPU revision' 3
    echo
done >"$arm/root/proc/cpuinfo"

# `-0` makes this script Python's `sys.executable`, so that child processes are emulated too.
cat >"$arm/python.new" <<'SCRIPT'
#!/bin/sh
arm="$(dirname "$(realpath "$0")")"
export PYTHONHOME="$arm/root/usr" PYTHONPATH="$arm/site:$arm/../../.links"
exec "$arm/qemu/usr/bin/qemu-aarch64-static" -cpu "${NUMBA_CPU_NAME:-cortex-a72}" -L "$arm/root" -0 "$arm/python" \
    "$arm/root/usr/bin/python3.11" "$@"
SCRIPT
chmod +x "$arm/python.new"
mv "$arm/python.new" "$arm/python"
