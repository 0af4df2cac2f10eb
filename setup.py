"""Compile the Cython sources; pyproject.toml holds everything else.

Switches, read from the environment:
FASTOPS_SANITIZE=1  build with AddressSanitizer and UBSan
FASTOPS_PLAIN_C=1   use the header's plain C instead of vector instructions
"""

import os
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

JOBS = min(os.cpu_count() or 1, 8)
SWITCHES = ["FASTOPS_SANITIZE", "FASTOPS_PLAIN_C"]
ISA_FLAGS = {
    "fastops._simd.avx2": ["-mavx2", "-mf16c"],
    "fastops._simd.avx512": ["-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vbmi"],
}
LEAF_MODULES = [*ISA_FLAGS, "fastops._simd.baseline"]
THREADED_MODULE = "fastops._runtime.team"
# -fno-trapping-math lets comparisons vectorise and changes no value.
GNU_FLAGS = ["-g0", "-ffp-contract=off", "-fno-trapping-math", "-fwrapv", "-Wno-psabi"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# Flags for the compiler, and for the linker.
Flags = tuple[list[str], list[str]]
# GCC and Clang, then Apple Clang with libomp.
GNU_OPENMP = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
OPENMP_PROBE = """#include <omp.h>
int probe(void) {
    int threads = 0;
#pragma omp parallel
    threads = omp_get_num_threads();
    return threads + _OPENMP;
}
"""
ISA_PROBE = """#if defined(__x86_64__) && !defined(__AVX2__)
#error the flags were ignored
#endif
int probe(void) { return 0; }
"""


class BuildKernels(build_ext):
    """Adds the flags that depend on the compiler."""

    def first_that_builds(self, probe: str, candidates: list[Flags]) -> Flags:
        """Choose among flags by building as a module is built, which obeys LDFLAGS."""
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(probe)
            for compile_flags, link_flags in candidates:
                try:
                    objects = self.compiler.compile(
                        [str(source)], folder, extra_postargs=compile_flags
                    )
                    self.compiler.link_shared_object(
                        objects, "probe.so", folder, extra_postargs=link_flags
                    )
                except (CompileError, LinkError):
                    continue
                return compile_flags, link_flags
        return [], []

    def isa_flags(self, flags: list[str]) -> list[str]:
        """Give the flags in a form that the compiler takes, or none if there is no such form."""
        # macOS can build for two architectures at once, of which only one may see them.
        x86_only = [word for flag in flags for word in ("-Xarch_x86_64", flag)]
        return self.first_that_builds(ISA_PROBE, [(flags, []), (x86_only, [])])[0]

    def record_options(self, module: Extension) -> str:
        """Keep a module's options in a file that it depends on, so that a change rebuilds it."""
        options = repr(
            [module.define_macros, module.extra_compile_args, module.extra_link_args]
            + [os.environ.get(name) for name in ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS")]
        )
        record = Path(self.build_temp, f"{module.name}.options")
        if not record.exists() or record.read_text() != options:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(options)
        return str(record)

    def build_extensions(self) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        openmp = self.first_that_builds(OPENMP_PROBE, [(["/openmp"], [])] if msvc else GNU_OPENMP)
        isa = {} if msvc else {name: self.isa_flags(flags) for name, flags in ISA_FLAGS.items()}
        macros = [(name, "1") for name in SWITCHES if os.environ.get(name) == "1"]
        for name, flags in isa.items():
            macros.append(
                (f"FASTOPS_BUILT_{name.rpartition('.')[2].upper()}", str(int(bool(flags))))
            )
        for module in self.extensions:
            module.define_macros += macros
            if msvc:
                module.extra_compile_args = ["/O2", "/fp:precise"]
            else:
                # Only the leaves have loops for -O3 to vectorise; -O2 builds the rest sooner.
                level = "-O3" if module.name in LEAF_MODULES else "-O2"
                module.extra_compile_args = [level, *GNU_FLAGS, *isa.get(module.name, [])]
                module.extra_link_args = ["-pthread"]
            if os.environ.get("FASTOPS_SANITIZE") == "1":
                module.extra_compile_args += ["-O1", "-g1", *SANITIZERS]
                module.extra_link_args += SANITIZERS
            if module.name == THREADED_MODULE:
                module.extra_compile_args += openmp[0]
                module.extra_link_args += openmp[1]
            module.depends = [*module.depends, self.record_options(module)]
        self.parallel = JOBS
        super().build_extensions()


def extension(source: Path) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=["fastops/_simd", "fastops/_runtime", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_22_API_VERSION"),
                       ("NPY_TARGET_VERSION", "NPY_1_22_API_VERSION")],
        depends=[header.as_posix() for header in sorted(Path("fastops").rglob("*.h"))],
    )  # fmt: skip


if __name__ == "__main__":
    modules = cythonize(
        [extension(source) for source in Path("fastops").rglob("*.pyx")],
        build_dir="build/cython",
        nthreads=JOBS,
        compiler_directives={
            "language_level": 3,
            "cdivision": True,
            "boundscheck": False,
            "wraparound": False,
            "auto_pickle": False,
            "autotestdict": False,
            "binding": False,
            "freethreading_compatible": True,
        },
    )
    # The slowest first, so that the cores finish together.
    modules.sort(key=lambda module: module.name not in LEAF_MODULES)
    setup(ext_modules=modules, cmdclass={"build_ext": BuildKernels})
