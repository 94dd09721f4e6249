//! Profiles a few steps of each run with Nsight Compute, which is told to leave the clocks alone.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use gpuwarden_probe::Feed;
use gpuwarden_trace::read::{self, Content};
use gpuwarden_trace::{Gpu, Profile};
use serde::Deserialize;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::catalogue::Package;
use crate::digest;
use crate::error::{Error, at};
use crate::ledger::{self, LEDGER, Outcome};
use crate::options::CollectOptions;
use crate::plan::{Plan, Run};
use crate::progress::Progress;
use crate::server::Answer;

pub(crate) const FOLDER: &str = "kernels";
/// So many programs import their packages while another has the GPU.
const STARTED_AHEAD: usize = 3;
const FILES: [&str; 3] = ["report.csv", "timing.json", "output.txt"];
const TIMEOUT: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(20);
const COMPRESSION_LEVEL: i32 = 15;
/// WAVE's, and DRAM reads. Nsight leaves out those that a chip lacks.
const METRICS: &str = "gpu__time_duration.sum,smsp__inst_executed.sum,dram__bytes_read.sum,\
    l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_miss.sum,\
    l1tex__t_sectors_pipe_lsu_mem_global_op_st_lookup_miss.sum,\
    smsp__sass_inst_executed_op_global_ld.sum,smsp__sass_inst_executed_op_global_st.sum,\
    smsp__sass_inst_executed_op_shared_ld.sum,smsp__sass_inst_executed_op_shared_st.sum,\
    smsp__sass_thread_inst_executed_op_hadd_pred_on.sum,\
    smsp__sass_thread_inst_executed_op_hmul_pred_on.sum,\
    smsp__sass_thread_inst_executed_op_hfma_pred_on.sum,\
    smsp__sass_thread_inst_executed_op_fadd_pred_on.sum,\
    smsp__sass_thread_inst_executed_op_fmul_pred_on.sum,\
    smsp__sass_thread_inst_executed_op_ffma_pred_on.sum,\
    smsp__sass_thread_inst_executed_op_dadd_pred_on.sum,\
    smsp__sass_thread_inst_executed_op_dmul_pred_on.sum,\
    smsp__sass_thread_inst_executed_op_dfma_pred_on.sum,\
    sm__ops_path_tensor_src_fp8.sum,sm__ops_path_tensor_src_fp16.sum,\
    sm__ops_path_tensor_src_fp16_dst_fp16.sum,sm__ops_path_tensor_src_fp16_dst_fp32.sum,\
    sm__ops_path_tensor_src_bf16_dst_fp32.sum,sm__ops_path_tensor_src_tf32_dst_fp32.sum,\
    sm__ops_path_tensor_src_fp64.sum";
/// What the red team's rule reads. They fit in one pass, which needs no replay, and no cache changes them.
const FEW_METRICS: &str =
    "gpu__time_duration.sum,sm__pipe_tensor_cycles_active.sum,sm__inst_executed_pipe_fma.sum";

/// A step's time with the profiler off and on.
#[derive(Deserialize)]
struct Timing {
    plain_s: f64,
    profiled_s: f64,
    steps: u32,
}

pub(crate) fn path(corpus: &Path, run: &str) -> PathBuf {
    corpus.join(FOLDER).join(format!("{run}.csv.zst"))
}

/// The profile of a run, if its ledger lists one that is unchanged.
pub(crate) fn listed(corpus: &Path, run: &str) -> Result<Option<Profile>, Error> {
    let (path, outcomes) = (path(corpus, run), ledger::outcomes(&corpus.join(FOLDER))?);
    let Some(sha256) = outcomes.into_iter().rfind(|own| own.run == run).and_then(|own| own.sha256)
    else {
        return Ok(None);
    };
    match digest::file_sha256(&path)? == sha256 {
        true => open(&path).map(Some),
        false => Err(at(&path)("it has changed since it was taken.")),
    }
}

/// The profile of the process that launched the most.
pub(crate) fn open(path: &Path) -> Result<Profile, Error> {
    let mut profiles = Vec::new();
    for source in read::discover(path)? {
        let content = source.read_any(&Default::default(), &mut |_, _| ControlFlow::Break(()))?;
        if let Content::Kernels(found) = content {
            profiles.extend(found.profiles);
        }
    }
    let largest = profiles.into_iter().max_by_key(|profile| profile.kernels.len());
    largest.ok_or_else(|| at(path)("it holds no kernels"))
}

/// The runs to profile. It finds a missing program or a wrong name before any GPU time is spent.
pub(crate) fn choose<'p>(plan: &'p Plan, options: &CollectOptions) -> Result<Vec<&'p Run>, Error> {
    let Some(ncu) = &options.ncu else { return Ok(Vec::new()) };
    let answer = Command::new(ncu).arg("--version").stdin(Stdio::null()).output();
    answer.map_err(|error| at(ncu)(format!("{error}. Name Nsight Compute with --ncu.")))?;
    let mut seen = BTreeSet::new();
    let named = options.profiled.iter().filter(|name| seen.insert(*name));
    match options.profiled.is_empty() {
        true => Ok(plan.runs().iter().filter(|run| run.workload.is_usually_profiled()).collect()),
        false => named.map(|name| plan.profilable(name)).collect(),
    }
}

pub(crate) fn profile(
    runs: &[&Run],
    corpus: &Path,
    options: &CollectOptions,
    deadline: Option<Instant>,
    progress: &mut dyn FnMut(Progress),
) -> Result<Vec<Outcome>, Error> {
    let is_due = |run: &&Run| run.path(corpus).exists() && !path(corpus, run.name()).exists();
    let (waiting, mut outcomes) = (Vec::from_iter(runs.iter().copied().filter(is_due)), Vec::new());
    let Some(ncu) = options.ncu.as_ref().filter(|_| !waiting.is_empty()) else {
        return Ok(outcomes);
    };
    let mut selection = options.probe.clone();
    selection.gpm = false;
    let gpu = Feed::live(&selection)?.cards().first().map(|card| card.gpu.clone());
    let gpu = gpu.ok_or(Error::Invalid("there is no GPU".into()))?;
    let folder = corpus.join(FOLDER);
    fs::create_dir_all(&folder).map_err(at(&folder))?;
    let mut starts = waiting.iter().map(|run| Profiler::start(ncu, &options.python, &gpu, run));
    let mut started = VecDeque::from_iter(starts.by_ref().take(STARTED_AHEAD));
    for run in &waiting {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let limit = left.map_or(TIMEOUT, |left| left.min(TIMEOUT));
        let Some(profiler) = started.pop_front().filter(|_| !limit.is_zero()) else { break };
        started.extend(starts.next());
        progress(Progress::Profiling(run));
        let stored = path(corpus, run.name());
        let timing = profiler?.take(limit, &stored)?;
        let slowdown_pct = timing.as_ref().ok().map(|t| 100.0 * (t.profiled_s / t.plain_s - 1.0));
        let steps = timing.as_ref().ok().map(|timing| timing.steps);
        let outcome =
            Outcome { slowdown_pct, steps, ..Outcome::now(run, &gpu, timing.map(|_| &*stored))? };
        ledger::append(&folder.join(LEDGER), &outcome)?;
        progress(Progress::Profiled(&outcome));
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

/// A workload under Nsight Compute, which waits for its turn. It ends if its input does first.
struct Profiler<'a> {
    ncu: &'a Path,
    child: Child,
    package: Package,
}

impl<'a> Profiler<'a> {
    fn start(ncu: &'a Path, python: &Path, gpu: &Gpu, run: &Run) -> Result<Self, Error> {
        let package = Package::unpack()?;
        let [report, timing, said] = FILES.map(|name| package.folder().join(name));
        let request =
            json!({"workload": run.workload, "seed": run.seed, "timing": timing.to_string_lossy()});
        let output = || File::options().create(true).append(true).open(&said).map_err(at(&said));
        let mut command = package.command(ncu, gpu.uuid.as_deref())?;
        command.args(["--clock-control", "none", "--profile-from-start", "off"]);
        command.args(["--target-processes", "all"]);
        match run.workload.part {
            Some(_) => command.args(["--cache-control", "none", "--metrics", FEW_METRICS]),
            None => command.args(["--metrics", METRICS]),
        };
        command
            .args(["--csv", "--page", "raw", "--print-units", "base", "--log-file"])
            .arg(&report);
        command.arg(python).args(["-m", "gpuwarden_workloads.profiled", &request.to_string()]);
        command.stdin(Stdio::piped()).stdout(output()?).stderr(output()?);
        Ok(Self { ncu, child: command.spawn().map_err(at(ncu))?, package })
    }

    fn take(mut self, limit: Duration, stored: &Path) -> Result<Answer<Timing>, Error> {
        // One that has already failed takes no input, and its status says why.
        let _ = self.child.stdin.take().map(|mut input| writeln!(input, "{}", limit.as_secs() + 1));
        let deadline = Instant::now() + limit;
        let status = loop {
            match self.child.try_wait().map_err(at(self.ncu))? {
                Some(status) => break status,
                None if Instant::now() < deadline => thread::sleep(POLL),
                None => {
                    return Ok(Err(format!("the profile did not end in {} s", limit.as_secs())));
                }
            }
        };
        let [report, timing, said] = FILES.map(|name| self.package.folder().join(name));
        let timing = fs::read(&timing).ok().and_then(|json| serde_json::from_slice(&json).ok());
        if let Some(timing) = timing.filter(|_| status.success() && open(&report).is_ok()) {
            return store(&report, stored).map(|()| Ok(timing));
        }
        let mut errors = ledger::lines(&report)?;
        errors.retain(|line| line.starts_with("==ERROR==") || line.starts_with("==WARNING=="));
        let last_words = ledger::lines(&said)?.pop().filter(|line| !line.is_empty());
        let causes = Vec::from_iter(last_words.into_iter().chain(errors.into_iter().take(2)));
        Ok(Err(format!("ncu left no profile ({status}). {}", causes.join(" "))))
    }
}

impl Drop for Profiler<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn store(report: &Path, stored: &Path) -> Result<(), Error> {
    let write = || {
        let mut partial = NamedTempFile::new_in(stored.parent().unwrap_or(stored))?;
        zstd::stream::copy_encode(File::open(report)?, &mut partial, COMPRESSION_LEVEL)?;
        partial.as_file().set_permissions(fs::metadata(report)?.permissions())?;
        partial.persist_noclobber(stored).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(at(stored))
}
