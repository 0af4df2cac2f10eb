#!/usr/bin/env bash
# Builds and tries fastops in other ways, outside the checkout: tools/portability.sh [CHECK ...]
#
#   sanitizers  AddressSanitizer and UBSan
#   plain-c     the header's plain C, without vector instructions
#   no-openmp   a compiler that has no OpenMP
#   wheel       one wheel, with the oldest and the newest NumPy
#   git         from a git URL (of the last commit)
#   clang       needs Debian's clang and libomp-dev
#   pythons     3.10 to 3.13 and free-threaded; needs micromamba
#   old-x86     a processor without AVX, and one without SSSE3; needs Debian's qemu-user
#   aarch64     needs Debian 12 with qemu-user, gcc-aarch64-linux-gnu and Python 3.11
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
operator_tests=(-m pytest -q -p no:cacheprovider "$checkout/tests/ops" "$checkout/tests/core"
    "$checkout/tests/outside/test_recorded.py" --ignore "$checkout/tests/ops/test_fuzz.py")

# A copy without build products, so that nothing compiled for another check is reused.
fresh_source() {
    rm -rf source && mkdir source
    (cd "$checkout" && git ls-files -co --exclude-standard | tar -cT -) | tar -xC source
}

fresh_venv() {
    rm -rf venv && "${1:-python3}" -m venv venv
    venv/bin/pip install --quiet pytest hypothesis ml_dtypes
}

install() {
    fresh_source && fresh_venv "$@"
    venv/bin/pip install --quiet ./source
}

# Runs the main example and the operators' tests with the given Python command.
try() {
    "$@" -c "import fastops; fastops.show_config()" | tee config
    "$@" "$checkout/docs/examples/images.py" | tail -n 1
    "$@" "${operator_tests[@]}" | tail -n 30 | grep -v '%]$'
}

try_runtime() {
    venv/bin/pytest -q -p no:cacheprovider "$checkout/tests/runtime" | tail -n 30 | grep -v '%]$'
}

check_sanitizers() {
    FASTOPS_SANITIZE=1 install
    local runtimes
    runtimes="$(cc -print-file-name=libasan.so) $(cc -print-file-name=libstdc++.so)"
    try env LD_PRELOAD="$runtimes" ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
        PYTHONMALLOC=malloc PYTEST_ADDOPTS=--capture=sys venv/bin/python
}

check_plain-c() {
    FASTOPS_PLAIN_C=1 install
    try venv/bin/python
    grep -q "instruction set: baseline" config
}

check_no-openmp() {
    printf '#!/bin/sh\ncase "$*" in *-fopenmp*) exit 1;; esac\nexec cc "$@"\n' >cc-serial
    chmod +x cc-serial
    CC="$work/cc-serial" install
    try venv/bin/python
    grep -q "OpenMP: no" config
}

check_wheel() {
    fresh_source && fresh_venv
    venv/bin/pip wheel --quiet --no-deps --wheel-dir wheels ./source
    for numpy in "numpy==1.26.*" "numpy>=2"; do
        venv/bin/pip install --quiet --upgrade "$numpy" ml_dtypes wheels/*.whl
        try venv/bin/python
    done
}

check_git() {
    fresh_venv
    venv/bin/pip install --quiet "git+file://$checkout"
    try venv/bin/python
}

check_clang() {
    CC=clang install
    try venv/bin/python
    grep -q "compiler: Clang" config
    try_runtime
}

check_pythons() {
    for python in ${PYTHONS:-python=3.10 python=3.11 python=3.12 python=3.13 python-freethreading}; do
        rm -rf conda && micromamba create --quiet --yes -p "$work/conda" -c conda-forge "$python"
        install conda/bin/python
        venv/bin/python -VV
        try venv/bin/python
        try_runtime
    done
    venv/bin/python -c "import sys, fastops; assert not sys._is_gil_enabled()"
}

check_old-x86() {
    install
    try env -u OPENBLAS_CORETYPE qemu-x86_64 -cpu Nehalem venv/bin/python
    grep -q "instruction set: baseline" config
    # Newer NumPy needs SSE4.2 itself.
    venv/bin/pip install --quiet "numpy==1.26.*" ml_dtypes
    try env -u OPENBLAS_CORETYPE qemu-x86_64 -cpu qemu64 venv/bin/python
}

check_aarch64() {
    mkdir -p apt/lists/partial apt/archives/partial root && touch apt/status
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o APT::Sandbox::User="$(id -un)" -o Dir::State="$work/apt" -o Dir::Cache="$work/apt"
        -o Dir::State::status="$work/apt/status")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends \
        python3.11 libpython3.11-dev libgomp1 libstdc++6
    for package in apt/archives/*.deb; do dpkg -x "$package" root; done

    fresh_source && fresh_venv python3.11
    venv/bin/pip install --quiet --upgrade setuptools Cython
    venv/bin/pip install --quiet --target site --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        numpy threadpoolctl pytest hypothesis ml_dtypes
    (cd source && CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
        CPPFLAGS="-I$work/root/usr/include/python3.11 -idirafter $work/root/usr/include" \
        _PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.so \
        ../venv/bin/python setup.py --quiet build --build-lib ../site >/dev/null)
    try env -u OPENBLAS_CORETYPE PYTHONPATH="$work/site" qemu-aarch64 -L root root/usr/bin/python3.11
}

[ $# -gt 0 ] || set -- sanitizers plain-c no-openmp wheel git clang pythons old-x86 aarch64
for check in "$@"; do
    echo "-- $check"
    "check_$check"
done
