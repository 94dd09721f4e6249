//! `remote serve`, and the worker that it starts for each client.

use std::env;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{self, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use gpuwarden_quota::Size;
use gpuwarden_remote::{Backend, CudaOptions, ImageCache, PublicKey, Server, check_driver};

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
    /// libcudnn.so.9, likewise
    #[arg(long, value_name = "FILE")]
    cudnn: Option<PathBuf>,
    /// Keep clients' large kernel images here [default: ~/.cache/gpuwarden/remote-images]
    #[arg(long, value_name = "DIR")]
    image_cache: Option<PathBuf>,
    /// The most to keep for each client
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    image_cache_size: Size,
    /// Write no client's kernels to disk
    #[arg(long, conflicts_with_all = ["image_cache", "image_cache_size"])]
    no_image_cache: bool,
}

impl DeviceFlags {
    fn options(&self) -> anyhow::Result<CudaOptions> {
        let library = |flag: &str, file: &Option<PathBuf>| {
            let Some(file) = file.as_deref().map(path::absolute).transpose()? else {
                return Ok(None);
            };
            ensure!(file.is_file(), "--{flag}: {} is not a file", file.display());
            Ok(Some(file))
        };
        let in_home = || {
            let caches =
                env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|p| p.is_absolute());
            Some(
                caches
                    .or_else(|| Some(env::home_dir()?.join(".cache")))?
                    .join("gpuwarden/remote-images"),
            )
        };
        let folder = self.image_cache.clone().or_else(in_home).filter(|_| !self.no_image_cache);
        let (folder, max_bytes) =
            (folder.map(path::absolute).transpose()?, self.image_cache_size.bytes());
        Ok(CudaOptions {
            gpu: self.gpu,
            cublas: library("cublas", &self.cublas)?,
            cudnn: library("cudnn", &self.cudnn)?,
            images: folder.map(|folder| ImageCache { folder, max_bytes }),
        })
    }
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
        Backend::Cuda(CudaOptions { gpu, cublas, cudnn, images }) => {
            arguments.push(format!("--gpu={gpu}").into());
            arguments.extend(cublas.iter().flat_map(|path| ["--cublas".into(), path.into()]));
            arguments.extend(cudnn.iter().flat_map(|path| ["--cudnn".into(), path.into()]));
            match images {
                Some(ImageCache { folder, max_bytes }) => {
                    let size = format!("--image-cache-size={max_bytes}");
                    arguments.extend(["--image-cache".into(), folder.into(), size.into()]);
                }
                None => arguments.push("--no-image-cache".into()),
            }
        }
    }
    Ok((program, arguments))
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let allowed = args.allow.iter().map(|entry| PublicKey::list(entry));
    let allowed = allowed.collect::<Result<Vec<_>, _>>().context("--allow")?.concat();
    let options = args.device.options()?;
    check_driver()?;
    args.scheduling.raise()?;
    let key = args.key.open()?;
    output::note(format_args!("This server's key is {}", key.public()));
    let worker = worker(&Backend::Cuda(options))?;
    let server = Server::new(key, allowed, args.max_clients.into(), worker);
    server.run(&super::listen(args.listen)?, &|event| output::note(event))
}

pub(super) fn work(args: &WorkerArgs) -> anyhow::Result<ExitCode> {
    let real = Backend::Cuda(args.device.options()?);
    gpuwarden_remote::work(if args.simulate { Backend::Simulated } else { real })?;
    Ok(ExitCode::SUCCESS)
}
