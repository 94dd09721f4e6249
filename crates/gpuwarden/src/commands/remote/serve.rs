//! `remote serve`, and the worker that it starts for each client.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use gpuwarden_remote::{Backend, PublicKey, Server, check_driver};

use super::key::KeyFlags;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A client's public key, or a file with one on each line; repeat for more
    #[arg(long, value_name = "KEY|FILE", required = true)]
    allow: Vec<String>,
    /// Where to listen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9478")]
    listen: SocketAddr,
    /// How many clients may share the GPU at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    max_clients: u16,
    #[command(flatten)]
    device: DeviceFlags,
    #[command(flatten)]
    scheduling: super::SchedulingFlags,
    #[command(flatten)]
    key: KeyFlags,
}

#[derive(clap::Args)]
struct DeviceFlags {
    /// The GPU to lend, as CUDA numbers them
    #[arg(long, value_name = "N", default_value_t = 0)]
    gpu: u16,
    /// libcublas.so.13, if it is neither where the loader looks nor under /usr/local/cuda
    #[arg(long, value_name = "FILE")]
    cublas: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct WorkerArgs {
    #[command(flatten)]
    device: DeviceFlags,
    /// Use no GPU
    #[arg(long)]
    simulate: bool,
}

/// The command that starts a worker on this backend.
pub(super) fn worker(backend: &Backend) -> anyhow::Result<(PathBuf, Vec<OsString>)> {
    let (program, mut arguments) =
        crate::embed::own_command().context("cannot find gpuwarden's own program")?;
    arguments.extend(["remote".into(), "worker".into()]);
    match backend {
        Backend::Simulated => arguments.push("--simulate".into()),
        Backend::Cuda { gpu, cublas } => {
            arguments.push(format!("--gpu={gpu}").into());
            arguments.extend(cublas.iter().flat_map(|path| ["--cublas".into(), path.into()]));
        }
    }
    Ok((program, arguments))
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let allowed = args.allow.iter().map(|entry| PublicKey::list(entry));
    let allowed = allowed.collect::<Result<Vec<_>, _>>().context("--allow")?.concat();
    let cublas = args.device.cublas.as_deref().map(std::path::absolute).transpose()?;
    if let Some(path) = &cublas {
        ensure!(path.is_file(), "--cublas: {} is not a file", path.display());
    }
    check_driver()?;
    args.scheduling.raise()?;
    let key = args.key.open()?;
    output::note(format_args!("This server's key is {}", key.public()));
    let worker = worker(&Backend::Cuda { gpu: args.device.gpu, cublas })?;
    let server = Server::new(key, allowed, args.max_clients.into(), worker);
    server.run(&super::listen(args.listen)?, &|event| output::note(event))
}

pub(super) fn work(args: &WorkerArgs) -> anyhow::Result<ExitCode> {
    let real = Backend::Cuda { gpu: args.device.gpu, cublas: args.device.cublas.clone() };
    gpuwarden_remote::work(if args.simulate { Backend::Simulated } else { real })?;
    Ok(ExitCode::SUCCESS)
}
