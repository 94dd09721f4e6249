"""Checks remoting's view of CUDA against NVIDIA's headers. It needs g++, and no GPU.

For every function that the shim defines or the server calls, the compiler checks the number of
arguments, the size and kind of each, and the size of what each result is written to. The lists of
calls to refuse, in crates/remote-shim/names, are compared with the headers, or rewritten.
"""

import argparse
import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

CRATES = Path(__file__).resolve().parents[1] / "crates"
SHIM = CRATES / "remote-shim"
APIS = {
    "driver": ("cuda.h", "CUresult"),
    "runtime": ("cuda_runtime_api.h", "cudaError_t"),
    "cublas": ("cublas_v2.h", "cublasStatus_t"),
    "cublaslt": ("cublasLt.h", "cublasStatus_t"),
    "cudnn": ("cudnn.h", "cudnnStatus_t"),
}
PREFIXES = {"cublaslt": "cublasLt", "cudnn": "cudnn"}
"""These headers include others, whose calls are listed already."""
EXTRA_NAMES = {
    "driver": {"cuCtxCreate_v3", "cuProfilerStart", "cuProfilerStop"},
    "runtime": {"__cudaLaunchKernel_ptsz", "cudaProfilerStart", "cudaProfilerStop"},
}
UNDECLARED = {"gpuwarden_unsupported", "cuCtxCreate_v2", "cuGetProcAddress"}
"""Our own, and forms that CUDA 13's headers no longer declare."""
SIZES = {"u8": 1, "u16": 2, "u32": 4, "i32": 4, "f32": 4, "Data": 4, "Compute": 4, "Dim3": 12}
SIZES |= {"[u64; 2]": 16, "[u64; 3]": 24, "Pointer": 88, "Attributes": 144, "Properties": 1008}
SIZES |= {"Config": 56, "RuntimeConfig": 56, "[u64; 8]": 64}
DNN_CONSTANTS = {
    "status": "CUDNN_STATUS_{}",
    "descriptor": "CUDNN_BACKEND_{}_DESCRIPTOR",
    "element": "CUDNN_TYPE_{}",
    "attribute": "CUDNN_ATTR_{}",
}
PRELUDE = """
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cublas_v2.h>
#include <cublasLt.h>
#include <cudnn.h>
#include <tuple>
template <class R, class... A> std::tuple<A...> of(R (*)(A...));
template <class F, int I> using Arg = std::tuple_element_t<I, F>;
"""
FOR_NVCC = ["crt/device_functions.h", "crt/host_runtime.h"]
"""These declare the calls that nvcc writes, and compile only under nvcc."""


def preprocess(include: list[Path], header: str, *flags: str) -> str:
    command = ["gcc", "-E", "-P", *(f"-I{folder}" for folder in include), *flags, "-xc", "-"]
    source = f"#include <{header}>"
    return subprocess.run(
        command, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def declared(include: list[Path], header: str, status: str) -> set[str]:
    names: set[str] = set()
    for define in ([], ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"]):
        text = preprocess(include, header, *define)
        names |= set(re.findall(rf"\b{status}\s+(cu\w+)\s*\(", text))
    return names | {re.sub("_pt(sz|ds)$", "", name) for name in names}


def signatures() -> Iterator[tuple[str, list[str]]]:
    """Each function's name, and its arguments' types in Rust."""
    sources = [*SHIM.glob("src/**/*.rs"), *CRATES.glob("remote/src/worker/cuda/**/*.rs")]
    pattern = r"(?:fn |(\bcu\w+) )(_*cu[A-Zdb]\w+)\(([^()]*)\)\s*(?:[{;]|->)"
    for source in sources:
        for twin, name, arguments in re.findall(pattern, source.read_text()):
            kinds = [part.split(":", 1)[1].strip() for part in arguments.split(",") if ":" in part]
            if source.parent.name == "wire":
                kinds.insert(0, "u64")
            for each, real in ((twin, "f32"), (name, "f64")):
                if each and each not in UNDECLARED:
                    yield each, [kind.replace("<T>", f"<{real}>") for kind in kinds]


def assertions(number: int, name: str, kinds: list[str]) -> Iterator[str]:
    yield f"using F{number} = decltype(of(&{name}));"
    yield f'static_assert(std::tuple_size_v<F{number}> == {len(kinds)}, "{name}: count");'
    for index, kind in enumerate(kinds):
        argument, label = f"Arg<F{number}, {index}>", f'"{name}: argument {index}"'
        yield f"static_assert(sizeof({argument}) == {SIZES.get(kind, 8)}, {label});"
        negation = "" if kind == "f64" else "!"
        yield f"static_assert({negation}std::is_floating_point_v<{argument}>, {label});"
        if target := re.fullmatch(r"(?:Out|In|InOut|Scalar|Answer)<(.*)>|&mut (.*)", kind):
            size = SIZES.get(target[1] or target[2], 8)
            if (name, index) != ("__cudaPopCallConfiguration", 3):
                yield f"static_assert(sizeof(*{argument}()) == {size}, {label});"


def constants() -> Iterator[str]:
    """Checks the numbers of cuDNN's that both ends use, and the sizes of some structures."""
    text = (SHIM / "src/wire/dnn.rs").read_text()
    for module, spelling in DNN_CONSTANTS.items():
        body = text.split(f"pub mod {module} {{")[1].split("}")[0]
        for name, value in re.findall(r"const (\w+): i32 = (\d+);", body):
            name = spelling.format(name.replace("NOT_FINALIZED", "BAD_PARAM_NOT_FINALIZED"))
            yield f'static_assert({name} == {value}, "{name}");'
    yield 'static_assert(sizeof(cudnnFraction_t) == 16 && CUDNN_DIM_MAX == 8, "cuDNN");'
    yield 'static_assert(sizeof(cublasLtMatmulHeuristicResult_t) == 96, "heuristic");'
    yield 'static_assert(sizeof(CUlaunchAttribute) == 72 && sizeof(cudaLaunchAttribute) == 72, "");'


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "include",
        type=Path,
        nargs="+",
        help="the folders of CUDA 13's, cuBLAS's and cuDNN's headers",
    )
    parser.add_argument("--write", action="store_true", help="rewrite the lists of names")
    options = parser.parse_args()
    passed = True
    for api, (header, status) in APIS.items():
        names = sorted(declared(options.include, header, status) | EXTRA_NAMES.get(api, set()))
        names = [name for name in names if name.startswith(PREFIXES.get(api, ""))]
        path = SHIM / "names" / f"{api}.txt"
        text = f"# Every call in {header}, by benchmarks/remote_headers.py --write.\n"
        text += textwrap.fill(" ".join(names), 120) + "\n"
        if options.write:
            path.write_text(text)
        passed &= path.read_text() == text
        print(json.dumps({"api": api, "names": len(names), "current": path.read_text() == text}))

    functions = list(signatures())
    # C++ overloads two of cuBLAS's names, unless it is shown only what a C compiler would see.
    cublas = preprocess(options.include, "cublas_v2.h")
    plain = re.findall(r"cublasStatus_t (cublasGemm\w*Ex\([^;]*\));", cublas)
    source = [PRELUDE, "namespace checks {", *(f"int {call};" for call in plain)]
    for header in FOR_NVCC:
        text = re.sub(r" = [01]", "", (options.include[0] / header).read_text())
        calls = re.findall(r"CUDARTAPI (__cuda\w+\([^;]*\));", text)
        source += [f"int {call};" for call in calls]
    for number, (name, kinds) in enumerate(functions):
        source += assertions(number, name, kinds)
    source += constants()
    command = ["g++", "-std=c++17", "-fsyntax-only", "-w", "-xc++", "-"]
    command += [f"-I{folder}" for folder in options.include]
    agree = subprocess.run(command, input="\n".join([*source, "}"]), text=True).returncode == 0
    print(json.dumps({"signatures": len(functions), "agree": agree}))
    return 0 if passed and agree else 1


if __name__ == "__main__":
    sys.exit(main())
