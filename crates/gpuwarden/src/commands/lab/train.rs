//! `lab train`.

use std::path::PathBuf;
use std::process::ExitCode;

use gpuwarden_audit::percent;
use gpuwarden_detect::{Model, SiteClass};
use gpuwarden_lab::{Coverage, FineCorpus};
use gpuwarden_trace::read::Source;
use serde_json::json;

use super::coverage;
use super::inputs::{Inputs, open};
use crate::builtin::RECORDINGS;
use crate::disk;
use crate::output::{self, count, plain};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The model file to write, for --model
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// Learn from the sealed families too, once `lab evaluate --sealed` has scored them
    #[arg(long)]
    sealed: bool,
    #[command(flatten)]
    inputs: Inputs,
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let out = args.out.display();
    disk::check_free(&args.out, &[], args.force)?;
    let corpora = args.inputs.labelled()?;
    let mut dataset = open(&corpora.paths)?;
    coverage::tell(&Coverage::enforce(&mut dataset, args.sealed, false)?);
    let mut fine = FineCorpus::open(&corpora.paths)?;
    if args.sealed {
        dataset.unseal();
        fine.unseal();
    }
    let spares =
        Vec::from_iter(RECORDINGS.iter().map(|(name, bytes)| Source::from_bytes(name, bytes)));
    if let added @ 1.. = dataset.top_up(&spares)? {
        output::warning(format_args!(
            "a model needs families of both ML and other work, so {} made up the lack. Record your own for a better one.",
            count(added, "built-in run")
        ));
    }
    let progress = output::spinner("Fitting");
    let model = dataset.fit(args.inputs.seed)?;
    let (model, fine_runs) = match fine.fit(&model, args.inputs.seed)? {
        Some(model) => (model, fine.fitted_runs().values().sum()),
        None => (model, 0_usize),
    };
    disk::write(&args.out, &model.to_bytes()?, args.force)?;
    drop(progress);
    let runs = dataset.fitted_runs();
    let site = model.site_classes();
    let (sealed, unlicensed) = dataset.withheld_runs();
    if sealed + unlicensed > 0 {
        let sealed = count(sealed, "sealed run");
        output::note(format_args!(
            "Left out {sealed}, and {unlicensed} not under MIT, BSD or Apache."
        ));
    }
    if args.inputs.json {
        output::json(
            &json!({"model": model.id(), "out": out.to_string(), "runs": runs, "fine_runs": fine_runs, "site": site}),
        )?;
    } else {
        let each = runs.iter().map(|(class, runs)| format!("{runs} {}", class.name()));
        let fine = match fine_runs {
            0 => "Fine bursts are judged as the built-in model judges them".to_owned(),
            runs => format!("The part for fine bursts was fitted on {}", count(runs, "run")),
        };
        output::print(&format!(
            "Fitted on {}: {}.\n{fine}.\n{}Wrote {}, {}.\n",
            count(runs.values().sum::<usize>(), "run"),
            Vec::from_iter(each).join(", "),
            site_text(&site),
            plain(&out.to_string()),
            model.id(),
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// What the site's labels can and cannot give.
fn site_text(site: &[SiteClass]) -> String {
    let line = |own: &SiteClass| {
        let outcome = match own.confidence {
            Some(confidence) => format!(
                "named for {} of their time, with {} confidence",
                percent(own.named),
                percent(confidence)
            ),
            None if site.len() == 1 => {
                "not named, since there is no other class to tell it from".to_owned()
            }
            None if own.runs < Model::MIN_SITE_RUNS => {
                format!("not named, since that takes {} runs", Model::MIN_SITE_RUNS)
            }
            None => "not named, since its runs are unlike each other, or like another class's. \
                Label more runs of each workload"
                .to_owned(),
        };
        format!("  {}, {}: {outcome}.\n", own.class.name(), count(own.runs, "run"))
    };
    match site.is_empty() {
        true => String::new(),
        false => format!(
            "Your own workloads from logs alone, with each run held out in turn:\n{}Work unlike \
             these runs gets a coarser verdict, such as `ml`, unless a burst settles it.\n",
            String::from_iter(site.iter().map(line))
        ),
    }
}
