#!/usr/bin/env python3
"""Rebuilds the benchmark's kernels.ptx from kernels.cu. It needs NVRTC, but no GPU.

    pip install --target /tmp/nvrtc nvidia-cuda-nvrtc-cu12==12.0.140
    scripts/build-kernels.py /tmp/nvrtc/nvidia/cuda_nvrtc/lib/libnvrtc.so.12

A driver refuses PTX from a newer toolkit than its own, so keep to CUDA 12.0.
"""

import ctypes
import hashlib
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "crates/bench/src/nccl/kernels.cu"
OPTIONS = [b"--gpu-architecture=compute_50", b"--std=c++17"]


def fetch(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> str:
    size = ctypes.c_size_t()
    nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{what}"](program, text)
    return text.value.decode()


def compile_to_ptx(library: Path, source: bytes) -> str:
    # NVRTC opens its companion by name, and a wheel's folder is not on the search path.
    for companion in library.parent.glob("libnvrtc-builtins.so*"):
        ctypes.CDLL(str(companion))
    nvrtc = ctypes.CDLL(str(library))
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernels.cu", 0, None, None)
    options = (ctypes.c_char_p * len(OPTIONS))(*OPTIONS)
    if nvrtc.nvrtcCompileProgram(program, len(OPTIONS), options) != 0:
        sys.exit(fetch(nvrtc, program, "ProgramLog"))
    return fetch(nvrtc, program, "PTX")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    source = SOURCE.read_bytes()
    ptx = compile_to_ptx(Path(sys.argv[1]).resolve(), source)
    digest = hashlib.sha256(source).hexdigest()
    origin = f"// Built by scripts/build-kernels.py from the kernels.cu with SHA-256 {digest}\n"
    SOURCE.with_suffix(".ptx").write_text(origin + ptx.rstrip() + "\n")


if __name__ == "__main__":
    main()
