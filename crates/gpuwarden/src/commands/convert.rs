//! `convert`: any readable log to our CSV or Parquet.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use gpuwarden_trace::Clock;
use gpuwarden_trace::write::Writer;
use serde_json::json;

use crate::flags::{self, LogFlags};
use crate::output::{self, count};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A log, a folder of segments, or - for stdin
    file: PathBuf,
    /// The file to write, ending in .parquet or .csv
    #[arg(long, short, value_name = "PATH")]
    out: PathBuf,
    /// Set the recording's label, for `lab train`
    #[arg(long, value_name = "CLASS")]
    label: Option<String>,
    /// Set the recording's family, for `lab train`
    #[arg(long, value_name = "NAME")]
    family: Option<String>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    log: LogFlags,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let source = flags::one_source(&args.file)?;
    let mut writer = Writer::create(&args.out)?;
    let (progress, bytes) = output::reading(source.size_bytes());
    let mut options = args.log.options();
    options.progress = Some(bytes);
    let (mut gpus, mut clock, mut written) = (0, Clock::Utc, Ok(()));
    let summary = source.read(&options, &mut |track, sample| {
        (gpus, clock) = (gpus.max(track.number + 1), track.clock);
        written = writer.push(&track.gpu, sample);
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    written?;
    let mut summary = summary?;
    summary.metadata.clock = clock;
    summary.metadata.label = args.label.clone().or(summary.metadata.label);
    summary.metadata.family = args.family.clone().or(summary.metadata.family);
    writer.finish(&summary.metadata)?;
    drop(progress);
    summary.warnings.iter().for_each(output::warning);
    if args.json {
        output::json(&json!({
            "source": source.name(),
            "format": summary.format,
            "out": args.out.to_string_lossy(),
            "gpus": gpus,
            "samples": summary.samples,
            "dropped_rows": summary.dropped_rows,
            "dropped_values": summary.dropped_values,
            "warnings": summary.warnings,
        }))?;
    } else {
        let (samples, gpus) = (count(summary.samples, "sample"), count(gpus, "GPU"));
        let out = args.out.display();
        output::note(format_args!("Wrote {samples} of {gpus} from {} to {out}.", summary.format));
    }
    Ok(ExitCode::SUCCESS)
}
