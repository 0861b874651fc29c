#!/usr/bin/env bash
# arm.sh FOLDER [CMAKE OPTIONS]: cross-compiles the NEON kernels in FOLDER, and runs the workout on them under qemu.
# It needs Debian's g++-aarch64-linux-gnu and qemu-user, and a `python` with pyneural and its build tools.
set -euo pipefail
here=$(dirname "$(realpath "$0")") folder=$(realpath -m "$1") root=$(realpath -m "$1/root")
packages=$root/usr/lib/python3/dist-packages

# Debian's Python for Arm, unpacked with NumPy. The system stays as it is.
if [ ! -d "$packages/numpy" ]; then
  mkdir -p "$root"/apt/{lists,archives}/partial
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true
    -o Dir::State="$root/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$root/apt")
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends python3 libpython3-dev libgomp1 libstdc++6
  for package in "$root"/apt/archives/*.deb; do dpkg --extract "$package" "$root"; done
  python -m pip install --quiet --only-binary=:all: --platform manylinux_2_28_aarch64 --target "$packages" \
    --python-version "$(readlink "$root/usr/bin/python3" | sed s/python//)" numpy
fi

cmake -S "$here/../.." -B "$folder" -G Ninja --log-level=WARNING \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  -DCMAKE_CXX_FLAGS="-O1 -Wno-psabi -idirafter $root/usr/include" -DCMAKE_COMPILE_WARNING_AS_ERROR=ON \
  -DPython_EXECUTABLE="$(command -v python)" -DPython_INCLUDE_DIR="$root/usr/include/$(readlink "$root/usr/bin/python3")" \
  -DPYBIND11_USE_CROSSCOMPILING=ON -DPYTHON_MODULE_EXT_SUFFIX=.so -Dpybind11_DIR="$(python -m pybind11 --cmakedir)" \
  -DSKBUILD_PROJECT_VERSION=0 -DPYNEURAL_ISAS=neon "${@:2}"
cmake --build "$folder" --target _core -j "$(nproc)" -- --quiet

rm -rf "$packages/pyneural"
cp -r "$here/../../pyneural" "$packages"
cp "$folder"/_core*.so "$packages/pyneural/_core.so"
python "$here/workout.py" --save "$folder/expected.npz"
qemu-aarch64 -L "$root" "$root/usr/bin/python3" -E "$here/workout.py" --compare "$folder/expected.npz"
