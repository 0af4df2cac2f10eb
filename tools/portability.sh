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
#   no-f16c     a processor with AVX2 and without F16C; needs Debian's qemu-user
#   aarch64     needs Debian 12 with qemu-user, gcc-aarch64-linux-gnu and Python 3.11
#   old-gcc     GCC 9 with the headers of glibc 2.17; needs micromamba
#   windows     compiles every module for Windows; needs micromamba, and Debian's clang,
#               libomp-dev and mingw-w64-x86-64-dev
#   apple       a stand-in for Apple's compiler; needs Debian's clang and libomp-dev
#   old-torch   beside torch 2.5.1, whose OpenMP cannot end its workers (a download of 3 GB)
#   old-intel   beside Intel's OpenMP of 2020, which lacks some of GCC's entry points
#   gvisor      forks in a sandbox whose /proc says little; needs root and Debian's runsc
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
    venv/bin/pytest -q -p no:cacheprovider "$checkout/tests/runtime" "$@" | tail -n 30 | grep -v '%]$'
}

check_sanitizers() {
    FASTOPS_SANITIZE=1 install
    local runtimes
    runtimes="$(cc -print-file-name=libasan.so) $(cc -print-file-name=libstdc++.so)"
    # Instrumented code needs more stack and address space than the tests of resources allow.
    try env LD_PRELOAD="$runtimes" ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
        PYTEST_ADDOPTS="--capture=sys --ignore=$checkout/tests/ops/test_resources.py" \
        PYTHONMALLOC=malloc venv/bin/python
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

check_no-f16c() {
    install
    local python=(env -u OPENBLAS_CORETYPE qemu-x86_64 -cpu)
    local cast="import numpy as np, fastops as fo; fo.show_config()
assert (fo.to_plain(np.full(999, 1.5, 'f4'), dtype='f2') == 1.5).all()"
    "${python[@]}" Haswell venv/bin/python -c "$cast" 2>/dev/null | grep "instruction set: avx2"
    "${python[@]}" Haswell,-f16c venv/bin/python -c "$cast" 2>/dev/null | grep "set: baseline"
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

check_old-gcc() {
    micromamba create --quiet --yes -p "$work/gcc" -c conda-forge gcc_linux-64=9 sysroot_linux-64=2.17
    CC="$work/gcc/bin/x86_64-conda-linux-gnu-gcc" install
    try venv/bin/python
    grep -q "compiler: GCC 9" config
    grep -q "OpenMP: yes" config
    try_runtime
}

# Compiles and does not link or run. The plain C is what MSVC gets.
check_windows() {
    micromamba create --quiet --yes -p "$work/windows" --platform win-64 --no-deps -c conda-forge python=3.11
    fresh_source && fresh_venv
    venv/bin/pip install --quiet --upgrade setuptools Cython
    venv/bin/pip install --quiet --target windows/site --only-binary :all: --platform win_amd64 numpy
    cat >cc-windows <<END
#!/bin/bash
# Stands in for the compiler: swaps this system's headers for those of Windows, and fakes the links.
for word in "\$@"; do
    [ "\$previous" = -o ] && output=\$word
    case \$word in -I/* | -fPIC | -pthread) ;; *) words+=("\$word") ;; esac
    previous=\$word
done
[[ " \$* " = *" -c "* ]] || exec touch "\$output"
exec clang --target=x86_64-w64-mingw32 -DMS_WIN64 -Werror=implicit-function-declaration \\
    -I"$work/windows/include" -I"$work/windows/site/numpy/_core/include" "\${words[@]}"
END
    chmod +x cc-windows
    for plain in 0 1; do
        (cd source && CC="$work/cc-windows" FASTOPS_PLAIN_C=$plain CFLAGS= \
            ../venv/bin/python setup.py --quiet build_ext --build-temp ../objects >/dev/null)
        [ "$(find objects -name '*.o' | wc -l)" = "$(find source/fastops -name '*.pyx' | wc -l)" ]
        grep -rq __kmpc_fork_call objects --include team.o
        grep -rq VirtualAlloc objects --include memory.o
        find objects -name avx2.o -exec objdump -d {} + | grep -c ymm >"vectors-$plain" || true
    done
    # The second build reused the folder of the first, and must have noticed the switch.
    [ "$(cat vectors-0)" -gt 0 ]
    [ "$(cat vectors-1)" -lt "$(cat vectors-0)" ]
}

# Like Apple's Clang in a universal build, it refuses -fopenmp, finds libomp only through LDFLAGS,
# and takes the flags of x86 only when they are marked as such.
check_apple() {
    cat >cc-apple <<'END'
#!/bin/bash
for word in "$@"; do
    case "$previous $word" in
    "-Xpreprocessor -fopenmp" | "-Xarch_x86_64 "*) words+=("$word") ;;
    *" -fopenmp" | *" -mavx"* | *" -mf16c") exit 1 ;;
    *" -Xarch_x86_64") ;;
    *" -lomp") words+=(-lomp-elsewhere) ;;
    *) words+=("$word") ;;
    esac
    previous=$word
done
exec clang "${words[@]}"
END
    chmod +x cc-apple
    mkdir -p libomp && ln -sf "$(clang -print-file-name=libomp.so.5)" libomp/libomp-elsewhere.so
    CC="$work/cc-apple" LDFLAGS="-L$work/libomp" install
    try venv/bin/python
    grep -q "OpenMP: yes" config
    objdump -d "$(find venv -name 'avx2.*.so')" | grep -c ymm >/dev/null
}

check_old-torch() {
    install
    venv/bin/pip install --quiet torch==2.5.1
    try_runtime
}

check_old-intel() {
    install
    venv/bin/pip install --quiet "intel-openmp==2020.0.*"
    # With OMP_PROC_BIND, libgomp binds the process as it loads, and Intel's then sees one core.
    LD_PRELOAD="$work/venv/lib/libiomp5.so" try_runtime -k "(test_team or test_fork) and not every_core"
}

check_gvisor() {
    install
    venv/bin/pip install --quiet torch==2.13.0
    runsc --root "$work/runsc" --network=none --ignore-cgroups do \
        "$work/venv/bin/pytest" -q -p no:cacheprovider "$checkout/tests/runtime/test_fork.py" -k imports
}

[ $# -gt 0 ] || set -- sanitizers plain-c no-openmp wheel git clang pythons old-x86 no-f16c aarch64 \
    old-gcc windows apple old-torch old-intel gvisor
for check in "$@"; do
    echo "-- $check"
    "check_$check"
done
