"""Builds the kernels with CMake and ninja. Everything else is in pyproject.toml."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError


class CMakeBuild(build_ext):
    def build_extension(self, ext: Extension) -> None:
        output = Path(self.get_ext_fullpath(ext.name)).resolve()
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": output.parent,
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
            "EMB2EMB_SANITIZE": os.environ.get("EMB2EMB_SANITIZE", "OFF"),
        }
        defines = [f"-D{name}={value}" for name, value in options.items()]
        # A fresh folder each time: CMake's cache would name tools in an isolated build's vanished environment.
        with tempfile.TemporaryDirectory() as folder:
            configure = ["cmake", "-G", "Ninja", "-S", str(Path(__file__).parent.resolve()), "-B", folder, *defines]
            try:
                subprocess.run(configure, check=True)
            except (OSError, subprocess.CalledProcessError) as error:
                # The extension is optional, so with no compiler the install goes on without it.
                raise CompileError(f"CMake found no usable C++20 toolchain: {error}") from error
            subprocess.run(["cmake", "--build", folder], check=True)


setup(ext_modules=[Extension("emb2emb_fast._C", sources=[], optional=True)], cmdclass={"build_ext": CMakeBuild})
