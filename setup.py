"""Builds the kernels with CMake and ninja. Everything else is in pyproject.toml."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

SANITIZE = os.environ.get("EMB2EMB_SANITIZE", "OFF")
MODULES = ["_C", "_cuda"] if shutil.which("nvcc") and SANITIZE == "OFF" else ["_C"]


class CMakeBuild(build_ext):
    def build_extension(self, ext: Extension) -> None:
        target, output = ext.name.rpartition(".")[2], Path(self.get_ext_fullpath(ext.name)).resolve()
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": output.parent,
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
            "EMB2EMB_SANITIZE": SANITIZE,
            "EMB2EMB_CUDA": target == "_cuda",
        }
        defines = [f"-D{name}={value}" for name, value in options.items()]
        # A fresh folder each time: CMake's cache would name tools in an isolated build's vanished environment.
        with tempfile.TemporaryDirectory() as folder:
            configure = ["cmake", "-G", "Ninja", "-S", str(Path(__file__).parent.resolve()), "-B", folder, *defines]
            try:
                subprocess.run(configure, check=True)
                subprocess.run(["cmake", "--build", folder, "--target", target], check=True)
            except (OSError, subprocess.CalledProcessError) as error:
                # Each module is optional, so with no compiler, or too old a one, the install goes on without it.
                raise CompileError(f"cannot build {target}, which needs GCC or Clang with C++20: {error}") from error


setup(
    ext_modules=[Extension(f"emb2emb_fast.{name}", sources=[], optional=True) for name in MODULES],
    cmdclass={"build_ext": CMakeBuild},
)
