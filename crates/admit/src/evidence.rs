//! Works out a job's demand from the best evidence that there is.

use std::fmt;

use gpuwarden_quota::Usage;

use crate::{Bound, Code, Demand, Job, Kernel, Predictor, Probabilities, Trace, Work};

/// An earlier run's peak is raised by this factor, to make a quota.
const PEAK_MARGIN: f64 = 1.1;
const FRAMEWORKS: [&str; 9] =
    ["pytorch", "torch", "tensorflow", "keras", "jax", "onnxruntime", "tensorrt", "vllm", "sglang"];
/// A weight that is used this often for each time that it is read keeps tensor cores busy.
const TENSOR_RIDGE: f64 = 256.0;
/// A smaller model is read too quickly for memory to bound it.
const LARGE_MODEL_MB: u64 = 4096;

/// What is known of a job beside its description.
#[derive(Debug, Default)]
pub struct Evidence {
    /// Its PTX.
    pub code: Option<Code>,
    /// The launch log of an earlier run.
    pub usage: Option<Usage>,
    /// The recording of an earlier run, alone on its GPU.
    pub trace: Option<Trace>,
}

impl Demand {
    fn settle(&mut self, class: Option<Bound>, source: impl fmt::Display) {
        if let (None, Some(class)) = (self.class, class) {
            self.class = Some(class);
            self.reasons.push(format!("It is {class}-bound, {source}."));
        }
    }

    fn take_peak(&mut self, peak_mb: Option<f64>, source: &str) {
        if let (None, Some(peak_mb)) = (self.vram_mb, peak_mb.filter(|&mb| mb > 0.0)) {
            self.vram_mb = Some((peak_mb * PEAK_MARGIN).ceil() as u64);
            self.reasons.push(format!(
                "Its memory is the {source}'s peak of {peak_mb:.0} MiB and a tenth more."
            ));
        }
    }
}

impl Predictor {
    /// A measurement outranks a statement, which outranks a prediction. A stated quota stands.
    pub fn demand(&self, job: &Job, evidence: &Evidence) -> Demand {
        let mut demand = Demand {
            name: job.name.clone(),
            vram_mb: job.vram.map(|size| size.mb()),
            gpus: job.gpus,
            exclusive: job.exclusive,
            busy_pct: job.busy_pct,
            arithmetic_intensity: job.arithmetic_intensity,
            tensor_ops: job.tensor_ops,
            ..Demand::default()
        };
        match &evidence.usage {
            Some(usage) if usage.gpus.iter().any(|gpu| gpu.refusals > 0) => {
                demand
                    .reasons
                    .push("The logged run hit its quota, so its peak is not its need.".into());
            }
            Some(usage) => demand
                .take_peak(usage.gpus.iter().map(|gpu| gpu.peak_mb as f64).reduce(f64::max), "log"),
            None => {}
        }
        match evidence.trace.as_ref().map(Trace::busiest) {
            Some(Some((readings, peak_mb))) => {
                (demand.busy_pct, demand.is_recorded) = (readings.busy_pct(), true);
                demand.take_peak(peak_mb, "recording");
                demand.settle(readings.bound(), "as measured in the recording");
            }
            Some(None) => {
                demand.reasons.push("The recording shows no busy GPU, so it is not used.".into())
            }
            None => {}
        }
        demand.settle(job.class, "as its description says");
        self.weigh_kernels(job, evidence, &mut demand);
        demand
            .settle(by_sizes(job, demand.vram_mb), "going by its framework, batch and input alone");
        if let (None, Some(name), false) = (demand.class, &job.framework, knows_framework(job)) {
            let known = FRAMEWORKS.join(", ");
            demand.reasons.push(format!(
                "Its framework {name:.40} is not used, since it is none of {known}."
            ));
        }
        demand
    }

    /// Each kernel counts by its time if all were timed, and else by its threads and its traffic.
    fn weigh_kernels(&self, job: &Job, evidence: &Evidence, demand: &mut Demand) {
        let kernels = kernels(job, evidence);
        let stated =
            job.arithmetic_intensity.map(|n| Work::stated(n, job.tensor_ops == Some(true)));
        let find = |kernel: &Kernel| evidence.code.as_ref()?.find(kernel.name.as_ref()?);
        let found = Vec::from_iter(kernels.iter().map(find));
        let sizes = |size: &dyn Fn(usize) -> Option<f64>| {
            (0..kernels.len()).map(size).collect::<Option<Vec<_>>>()
        };
        let threads = sizes(&|at| kernels[at].thread_count()).unwrap_or(vec![1.0; kernels.len()]);
        let traffic =
            sizes(&|at| Some(threads[at] * found[at]?.bytes() * found[at]?.pressure().max(1.0)));
        let lengths = sizes(&|at| kernels[at].time_us).or(traffic).unwrap_or(threads);
        let weights = Vec::from_iter(
            kernels.iter().zip(lengths).map(|(k, length)| length * k.launches.unwrap_or(1) as f64),
        );
        let mean = |value: &dyn Fn(usize) -> Option<f64>| {
            let known = weights
                .iter()
                .enumerate()
                .filter_map(|(at, weight)| Some((value(at)? * weight, weight)));
            let (sum, total) =
                known.fold((0.0, 0.0), |(sum, total), (part, weight)| (sum + part, total + weight));
            Some(sum / total).filter(|mean: &f64| mean.is_finite())
        };
        let predicted = Vec::from_iter(
            kernels.iter().zip(&found).map(|(k, work)| self.predict(k, stated.as_ref().or(*work))),
        );
        let whole =
            mean(&|at| Some(predicted[at].compute)).zip(mean(&|at| Some(predicted[at].latency)));
        let in_ptx = found.iter().flatten().count();
        let source = match kernels.len() {
            1 if in_ptx == 1 => "as predicted from its kernel and that kernel's PTX".to_owned(),
            1 => "as predicted from its kernel".to_owned(),
            all if in_ptx > 0 => {
                format!("as predicted from {all} kernels, {in_ptx} of them with PTX")
            }
            all => format!("as predicted from {all} kernels"),
        };
        demand.settle(
            whole.map(|(compute, latency)| Probabilities { compute, latency }.bound()),
            source,
        );
        let side = |work: Work| if work.pressure() >= 1.0 { Bound::Compute } else { Bound::Memory };
        demand.settle(stated.map(side), "going by its stated arithmetic intensity");
        if in_ptx > 0 {
            let intensity = mean(&|at| found[at].map(Work::intensity));
            demand.arithmetic_intensity = demand.arithmetic_intensity.or(intensity);
            demand
                .tensor_ops
                .get_or_insert(found.iter().flatten().any(|work| work.has_tensor_ops()));
        } else if evidence.code.is_some() {
            demand.reasons.push("None of its kernels is in the PTX, so that is not used.".into());
        }
    }
}

/// Those that were logged, or else described, or else compiled.
fn kernels(job: &Job, evidence: &Evidence) -> Vec<Kernel> {
    let logged = evidence.usage.iter().flat_map(|usage| usage.kernels.iter().flatten());
    let telling = |kernel: &&Kernel| kernel.name.is_some() || kernel.thread_count().is_some();
    let compiled = evidence.code.iter().flat_map(Code::iter);
    let choices: [Vec<Kernel>; 3] = [
        logged.map(Kernel::from).collect(),
        job.kernels.iter().filter(telling).cloned().collect(),
        compiled
            .map(|(name, _)| Kernel { name: Some(name.clone()), ..Kernel::default() })
            .collect(),
    ];
    choices.into_iter().find(|all| !all.is_empty()).unwrap_or_default()
}

fn knows_framework(job: &Job) -> bool {
    job.framework
        .as_ref()
        .is_some_and(|name| FRAMEWORKS.contains(&name.trim().to_lowercase().as_str()))
}

/// A network uses each weight once for each sample and each position in it.
fn by_sizes(job: &Job, vram_mb: Option<u64>) -> Option<Bound> {
    knows_framework(job).then_some(())?;
    let shape = job.input_shape.as_ref()?;
    let channels = shape.0.iter().min().filter(|_| shape.0.len() >= 3).map_or(1.0, |&n| n as f64);
    Some(match job.batch_size? as f64 * shape.product() / channels {
        TENSOR_RIDGE.. => Bound::Compute,
        _ if vram_mb? >= LARGE_MODEL_MB => Bound::Memory,
        _ => Bound::Latency,
    })
}
