//! Builds the libraries that stand in for CUDA's, so that the binary can carry them.
//!
//! `libcuda.so.1` holds every function. The other libraries are empty: they give
//! the loader the name and the symbol version that a program asks for, and depend on the first.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn run(command: &mut Command) -> Result<(), Box<dyn Error>> {
    if command.status()?.success() { Ok(()) } else { Err(format!("{command:?} failed").into()) }
}

/// C that refuses each call unless the shim defines it, and a linker script that makes the forms
/// for a per-thread default stream the same as the plain ones.
fn fallbacks(names: &str) -> Result<(String, String), std::fmt::Error> {
    let mut source = String::from("int gpuwarden_unsupported(const char *);\n");
    // The prebuilt `alloc` names these two, though nothing unwinds.
    let mut script = String::from("_Unwind_Resume = 0; rust_eh_personality = 0;\n");
    for name in names.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace)
    {
        match name.strip_suffix("_ptsz").or(name.strip_suffix("_ptds")) {
            Some(plain) => writeln!(script, "{name} = {plain};")?,
            None => writeln!(
                source,
                "__attribute__((weak)) int {name}(void) {{ return gpuwarden_unsupported(\"{name}\"); }}"
            )?,
        }
    }
    Ok((source, script))
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=names");
    println!("cargo::rustc-check-cfg=cfg(preload)");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    run(Command::new(env::var("RUSTC")?)
        .args(["--edition=2024", "--crate-type=staticlib", "--crate-name=shim", "--cfg=preload"])
        .args(["-Copt-level=s", "-Cpanic=abort", "-Clto=fat", "-Ccodegen-units=1"])
        .arg("--remap-path-prefix=src=remote-shim/src")
        .arg(format!("--target={}", env::var("TARGET")?))
        .arg("src/lib.rs")
        .arg("--out-dir")
        .arg(&out))?;

    let lists =
        ["driver", "runtime", "cublas", "cublaslt", "cudnn"].map(|api| format!("names/{api}.txt"));
    let names = lists.iter().map(fs::read_to_string).collect::<Result<String, _>>()?;
    let (source, script) = fallbacks(&names)?;
    fs::write(out.join("fallbacks.c"), source)?;
    fs::write(out.join("aliases.ld"), script)?;
    fs::write(out.join("exports.map"), "{ global: cu*; __cuda*; local: *; };")?;
    let compiler = cc::Build::new().opt_level(0).debug(false).try_get_compiler()?;
    // libc is not linked, so no symbol takes this machine's version.
    let link = |name: &str| {
        let mut command = compiler.to_command();
        command.current_dir(&out).args(["-shared", "-nostdlib", "-s", "-o", name]);
        command.arg(format!("-Wl,-soname,{name},--no-as-needed,-z,noexecstack"));
        command
    };
    run(link("libcuda.so.1")
        .args(["-fno-asynchronous-unwind-tables", "fallbacks.c", "libshim.a", "aliases.ld"])
        .arg("-Wl,--version-script=exports.map,-Bsymbolic,--gc-sections,-z,nodelete")
        // Before glibc 2.34, these hold `dlsym` and thread keys.
        .args(["-l:libdl.so.2", "-l:libpthread.so.0"]))?;
    for name in ["libcudart.so.13", "libcublas.so.13", "libcublasLt.so.13", "libcudnn.so.9"] {
        fs::write(out.join("version.map"), format!("{name} {{ }};"))?;
        run(link(name).args(["-Wl,--version-script=version.map", "libcuda.so.1"]))?;
    }
    Ok(())
}
