//! Who holds a GPU, going by the labels that an exporter puts on its series.

use crate::Process;
use crate::read::cell::text::exact_label;
use crate::read::error::Outcome;
use crate::read::output::Output;
use crate::read::owners::OwnerId;

/// Each list is best first. A scrape moves the exporter's `pod` to `exported_pod`, and puts the
/// exporter's own pod in its place.
const POD_LABELS: [[&str; 2]; 3] =
    [["exported_pod", "exported_namespace"], ["pod", "namespace"], ["pod_name", "pod_namespace"]];
/// dcgm-exporter's, and that of Jobstats.
const JOB_LABELS: [&str; 2] = ["hpc_job", "jobid"];
const UID_LABEL: &str = "userid";

/// The pod, job and user in the labels of one of a track's series.
pub(super) fn of(
    metric: &[u8],
    labels: &[(&str, &[u8])],
    track: usize,
    output: &mut Output,
) -> Outcome<Option<OwnerId>> {
    let label = |wanted: &str| exact_label(labels.iter().find(|(name, _)| *name == wanted)?.1);
    let own_label = |name: &str| label(&format!("exported_{name}")).or_else(|| label(name));
    // Other exporters than DCGM's name only their own pod.
    let mut pod_labels = POD_LABELS.iter().filter(|_| metric.starts_with(b"DCGM_FI"));
    let pod = pod_labels.find_map(|&[pod, namespace]| {
        Some((label(pod).filter(|pod| !pod.contains("dcgm-exporter"))?, label(namespace)))
    });
    let (pod, namespace) = pod.unzip();
    let slurm_job = match &output.options.job_label {
        Some(name) => own_label(name),
        None => JOB_LABELS.into_iter().find_map(own_label),
    };
    let user = match &output.options.user_label {
        Some(name) => own_label(name),
        None => own_label(UID_LABEL).map(|uid| output.owners.user_name(uid)),
    };
    let owner =
        Process { pod, namespace: namespace.flatten(), slurm_job, user, ..Process::default() };
    (owner != Process::default()).then(|| output.owners.id(track, owner)).transpose()
}
