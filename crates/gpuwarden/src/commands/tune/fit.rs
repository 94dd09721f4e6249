//! `tune fit`.

use std::path::PathBuf;

use anyhow::Context;
use gpuwarden_tune::Model;
use serde_json::json;

use super::files;
use super::flags::DesignFlags;
use crate::output::{self, count, plain};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A CSV with application, kernel, core_mhz, mem_mhz, time_ms, power_w and any counters
    sweep: PathBuf,
    /// The model file to write, for `tune plan --model`
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    design: DesignFlags,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let inputs =
        Vec::from_iter([&args.sweep].into_iter().chain(&args.design.pool).map(PathBuf::as_path));
    files::check_free(&args.out, &inputs, args.force)?;
    let (sweep, design) = (args.design.sweep(&args.sweep)?, args.design.design());
    let pool = args.design.pool(&[&sweep])?;
    let progress = output::spinner("Fitting");
    let model = Model::fit_pooled(&sweep, &pool, design)
        .with_context(|| args.sweep.display().to_string())?;
    files::write(&args.out, &model.to_bytes()?, args.force)?;
    drop(progress);
    let (kernels, applications) = (sweep.kernels(), sweep.applications().len());
    let (settings, out) = (model.settings(), args.out.display().to_string());
    if args.json {
        output::json(&json!({
            "out": out,
            "design": design,
            "applications": applications,
            "kernels": kernels,
            "settings": settings,
            "margin": model.margin(),
        }))?;
    } else {
        output::print(&format!(
            "Fitted on {} of {}, at {}.\nIts bound on time has a margin of {:.2}, where 1 is no trust at all.\nWrote {}. `tune evaluate` says how far to trust it.\n",
            count(kernels, "kernel"),
            count(applications, "application"),
            count(settings.len(), "setting"),
            model.margin(),
            plain(&out),
        ))?;
    }
    Ok(())
}
