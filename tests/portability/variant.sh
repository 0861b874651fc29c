#!/usr/bin/env bash
# variant.sh FOLDER [-DCMAKE_OPTION=VALUE...]: builds pyneural another way. FOLDER/venv/bin/python then imports that
# build, and every other package from the present environment.
set -euo pipefail
folder=$1
shift
packages() { "$1" -c "import sysconfig; print(sysconfig.get_path('purelib'))"; }

python -m venv --without-pip "$folder/venv"
packages python > "$(packages "$folder/venv/bin/python")/shared.pth"
"$folder/venv/bin/python" -m pip install --quiet --no-deps --no-build-isolation --editable "$(dirname "$0")/../.." \
  -Cbuild-dir="$folder" -Ccmake.build-type=None -Cinstall.strip=false "${@/#-D/-Ccmake.define.}"
