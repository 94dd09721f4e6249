//! Labelled runs from an agent's folder: its stored readings, under the verdicts of its bursts.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::ensure;
use gpuwarden_agent::journal;
use gpuwarden_audit::{LabelledWork, Tenant};
use gpuwarden_detect::is_polled;
use gpuwarden_evidence::chain::Place;
use gpuwarden_trace::read::{self, Options};
use gpuwarden_trace::write::Writer;
use gpuwarden_trace::{Gpu, Metadata};
use tempfile::TempDir;

/// A run needs a few windows, and says little more after twenty.
const MIN_RUN_NS: i64 = 60_000_000_000;
const MAX_RUN_NS: i64 = 600_000_000_000;
/// The latest of each class are taken.
const MAX_RUNS: usize = 100;

struct Run {
    place: Place,
    gpu: Gpu,
    work: LabelledWork,
}

/// A folder with a labelled recording of each job, if `root` is an agent's folder.
pub(super) fn recordings(root: &Path) -> anyhow::Result<Option<TempDir>> {
    let logs = read::discover(&root.join("log")).unwrap_or_default();
    let places = BTreeSet::from_iter(logs.iter().filter_map(|own| Place::of(own.name().as_ref())));
    if places.is_empty() {
        return Ok(None);
    }
    let runs = choose(&places)?;
    ensure!(
        !runs.is_empty(),
        "{}: no job there kept one class for a minute and two bursts, so none has a label. \
         The agent must run without --no-burst, on cards that have counters.",
        root.display()
    );
    let folder = TempDir::new()?;
    for place in &places {
        let own = runs.iter().enumerate().filter(|(_, run)| run.place == *place);
        copy(place, own.collect(), folder.path())?;
    }
    Ok(Some(folder))
}

/// One run for each job and class. A job's other GPUs do the same work, and would test a model on
/// what it has seen.
fn choose(places: &BTreeSet<Place>) -> anyhow::Result<Vec<Run>> {
    let mut all = Vec::new();
    for place in places {
        for log in journal::read(place)?.logs {
            let long = log
                .labelled_work()
                .into_iter()
                .filter(|own| own.end_ns - own.start_ns >= MIN_RUN_NS);
            all.extend(long.map(|work| Run { place: place.clone(), gpu: log.gpu.clone(), work }));
        }
    }
    all.sort_by_key(|run| std::cmp::Reverse(run.work.end_ns));
    let mut chosen = BTreeMap::<_, Vec<Run>>::new();
    for run in all {
        let (own, work) = (chosen.entry(run.work.class).or_default(), &run.work);
        let is_same_job = |Run { work: other, .. }: &Run| {
            let overlaps = other.start_ns < work.end_ns && work.start_ns < other.end_ns;
            other.tenant == work.tenant && (overlaps || work.tenant.job().is_some())
        };
        if own.len() < MAX_RUNS && !own.iter().any(is_same_job) {
            own.push(run);
        }
    }
    Ok(chosen.into_values().flatten().collect())
}

/// Writes the middle of each of one host's runs, without its bursts.
fn copy(place: &Place, runs: Vec<(usize, &Run)>, folder: &Path) -> anyhow::Result<()> {
    let mut open = Vec::new();
    for (number, run) in runs {
        let LabelledWork { start_ns, end_ns, .. } = run.work;
        let margin_ns = (end_ns - start_ns - MAX_RUN_NS).max(0) / 2;
        let writer = Writer::create(&folder.join(format!("{number}.parquet")))?;
        open.push((run, start_ns + margin_ns..end_ns - margin_ns, writer));
    }
    let mut written = Ok(());
    for source in read::discover(&place.root.join("samples").join(&place.name))? {
        source.read(&Options::default(), &mut |track, sample| {
            let place = |gpu: &Gpu| (gpu.uuid.clone(), gpu.index, gpu.mig_instance);
            for (run, time, writer) in &mut open {
                if time.contains(&sample.time_ns)
                    && is_polled(sample)
                    && place(&run.gpu) == place(&track.gpu)
                    && written.is_ok()
                {
                    written = writer.push(&track.gpu, sample);
                }
            }
            ControlFlow::Continue(())
        })?;
    }
    written?;
    for (run, _, writer) in open {
        // One user's jobs of a class are alike, so they are held out together as a family.
        let Tenant { user, namespace, .. } = &run.work.tenant;
        let (mut metadata, class) = (Metadata::default(), run.work.class.name());
        metadata.family =
            namespace.as_ref().or(user.as_ref()).map(|owner| format!("{owner} {class}"));
        metadata.label = Some(class.to_owned());
        writer.finish(&metadata)?;
    }
    Ok(())
}
