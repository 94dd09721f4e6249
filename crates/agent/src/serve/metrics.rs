//! A status in Prometheus's text format. What is not known has no series.

use std::collections::{BTreeMap, BTreeSet};

use gpuwarden_audit::{Owner, Tenant, verdicts};
use gpuwarden_detect::Class;
use gpuwarden_trace::Signal;

use super::job;
use crate::Status;
use crate::alert::Alert;
use crate::status::GpuStatus;
use crate::tally::Tally;

const MIB: f64 = 1024.0 * 1024.0;

/// The names that an audit reads back, after `gpuwarden_`.
pub(crate) const BUILD: &str = "build_info";
pub(crate) const INFO: &str = "gpu_info";
pub(crate) const START: &str = "account_start_timestamp_seconds";
pub(crate) const END: &str = "account_end_timestamp_seconds";
pub(crate) const SECONDS: &str = "owner_seconds_total";
pub(crate) const IDLE: &str = "owner_allocated_idle_seconds_total";
pub(crate) const STEPS: &str = "owner_training_steps_seconds_total";
pub(crate) const BLIND: &str = "owner_blind_seconds_total";
pub(crate) const STALLED: &str = "owner_stalled_seconds_total";
pub(crate) const BURSTS: &str = "owner_bursts_total";
pub(crate) const FAULTS: &str = "owner_faulty_bursts_total";
pub(crate) const ENERGY: &str = "owner_energy_joules_total";
pub(crate) const FLOPS: &str = "owner_tensor_flops_total";

/// A scrape's own labels are often `namespace`, `pod`, `container` and `job`, so ours are not.
pub(crate) const OWNER_LABELS: [&str; 5] =
    ["owner_user", "owner_namespace", "owner_pod", "owner_container", "owner_slurm_job"];

/// Each reading, its name, and what turns it into a base unit.
pub(crate) const READINGS: [(Signal, &str, f64, &str); 10] = [
    (Signal::GpuUtilization, "utilization_ratio", 0.01, "Time with any kernel running."),
    (Signal::SmActive, "sm_active_ratio", 0.01, "Time for which the mean SM had work."),
    (Signal::TensorActive, "tensor_active_ratio", 0.01, "Time for which tensor cores had work."),
    (Signal::DramActive, "dram_active_ratio", 0.01, "Share of the memory's bandwidth in use."),
    (Signal::MemUsed, "memory_used_bytes", MIB, "Memory in use."),
    (Signal::MemTotal, "memory_total_bytes", MIB, "All memory."),
    (Signal::PowerDraw, "power_watts", 1.0, "Power drawn."),
    (Signal::PowerLimit, "power_limit_watts", 1.0, "The enforced power limit."),
    (Signal::Temperature, "temperature_celsius", 1.0, "The chip's temperature."),
    (
        Signal::EccErrors,
        "ecc_errors_total",
        1.0,
        "Uncorrected memory errors since the driver loaded.",
    ),
];

/// By name, each family's lines.
#[derive(Default)]
struct Page(BTreeMap<&'static str, String>);

impl Page {
    fn add(&mut self, name: &'static str, help: &str, labels: &str, value: impl Into<Option<f64>>) {
        let Some(value) = value.into() else { return };
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let head = || format!("# HELP gpuwarden_{name} {help}\n# TYPE gpuwarden_{name} {kind}\n");
        *self.0.entry(name).or_insert_with(head) +=
            &format!("gpuwarden_{name}{{{labels}}} {value}\n");
    }
}

/// A label as the text format and PromQL both write it.
pub(crate) fn label(name: &str, value: &str) -> String {
    let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("{name}=\"{escaped}\"")
}

/// These labels and more. An empty label is no label.
fn with(labels: &str, more: &[(&str, &str)]) -> String {
    let more =
        more.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| label(name, value));
    Vec::from_iter((!labels.is_empty()).then(|| labels.to_owned()).into_iter().chain(more))
        .join(",")
}

fn name(number: Option<impl ToString>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

pub(super) fn text(status: &Status) -> String {
    let (mut page, host) = (Page::default(), with("", &[("host", &status.host)]));
    let replay = ("replay", if status.replay { "true" } else { "" });
    let build = [("version", env!("CARGO_PKG_VERSION")), ("model", &status.model), replay];
    let build = with(&host, &build);
    page.add(BUILD, "The agent's version and model.", &build, 1.0);
    page.add(
        "driver_up",
        "Whether the driver could be opened.",
        &host,
        f64::from(status.driver_problem.is_none()),
    );
    page.add(
        "dcgm_exporter_up",
        "Whether the last scrape worked.",
        &host,
        status.is_exporter_up.map(f64::from),
    );
    let failures = status.webhook_failures.map(|count| count as f64);
    page.add("webhook_failures_total", "Alerts that never reached the webhook.", &host, failures);
    if let Some(log) = &status.log {
        let is_up = f64::from(log.storage_problem.is_none());
        page.add("storage_up", "Whether the folder can be written.", &host, is_up);
        let entries = log.head.map_or(0.0, |head| head.sequence as f64 + 1.0);
        page.add("log_entries_total", "Entries ever written to the signed log.", &host, entries);
        let hash = name(log.exported_head.map(|head| head.hash));
        let head = with(&host, &[("hash", &hash), ("key", &log.key.to_string())]);
        let sequence = log.exported_head.map(|head| head.sequence as f64);
        page.add(
            "log_head_sequence",
            "A recent entry of the signed log, and its hash.",
            &head,
            sequence,
        );
    }
    for own in &status.gpus {
        let gpu = &own.gpu;
        let [index, instance] = [gpu.index, gpu.mig_instance].map(name);
        let [host, uuid] = [&gpu.host, &gpu.uuid].map(|text| name(text.as_ref()));
        let labels = with(
            "",
            &[("host", &host), ("gpu", &index), ("uuid", &uuid), ("mig_instance", &instance)],
        );
        present(&mut page, own, &labels, replay);
        totals(&mut page, own, &labels);
    }
    for job in job::running(status) {
        let labels =
            of_job(&host, job.user.as_deref(), job.job.as_deref(), job.namespace.as_deref());
        for finding in &job.findings {
            let about = [("class", job.usage.class.name()), ("kind", finding.kind.name())];
            page.add(
                "job_finding_seconds",
                "The GPU time at stake in a running job's finding.",
                &with(&labels, &about),
                (3600.0 * finding.gpu_hours).round(),
            );
        }
    }
    page.0.into_values().collect()
}

fn present(page: &mut Page, own: &GpuStatus, gpu: &str, replay: (&str, &str)) {
    let opinion = &own.verdict;
    let card = [
        ("name", &*name(own.gpu.name.as_ref())),
        ("tested_card", &name(opinion.tested_card)),
        replay,
    ];
    page.add(
        INFO,
        "The card's model, and whether verdicts were tested on it.",
        &with(gpu, &card),
        1.0,
    );
    page.add("gpu_up", "Whether the GPU can be read.", gpu, f64::from(own.up));
    page.add("sample_age_seconds", "Time since the last reading.", gpu, own.sample_age_s);
    page.add("class", "The present verdict.", &with(gpu, &[("class", opinion.class.name())]), 1.0);
    page.add(
        "class_confidence",
        "The probability that the verdict is true.",
        gpu,
        opinion.confidence,
    );
    page.add(
        "training_probability",
        "The probability of training.",
        gpu,
        opinion.training_probability,
    );
    page.add(
        "counters_available",
        "Whether the counters could be read.",
        gpu,
        own.counters_available.map(f64::from),
    );
    for (signal, name, factor, help) in READINGS {
        let reading = own.readings.get(signal.name()).copied().flatten();
        page.add(name, help, gpu, reading.map(|value| (value * factor * 1e6).round() / 1e6));
    }
    if !own.owner.tenants.is_empty() {
        page.add("owner_info", "Who is on the GPU now.", &owned(gpu, &own.owner), 1.0);
    }
    if let Some(status) = own.policy {
        page.add(
            "policy_status",
            "How the GPU stands now.",
            &with(gpu, &[("status", status.name())]),
            1.0,
        );
    }
    // Two rules can have one name.
    for labels in BTreeSet::from_iter(own.alerts.iter().map(|alert| of_alert(gpu, alert))) {
        page.add("alert", "An alert that is firing.", &labels, 1.0);
    }
}

/// They are as they were when it fired, since Prometheus takes other labels for another alert.
fn of_alert(gpu: &str, alert: &Alert) -> String {
    let rule = name(alert.rule.as_ref());
    let about = [("kind", alert.kind.into()), ("rule", &*rule), ("status", alert.status.name())];
    let labels = with(gpu, &about);
    if !alert.kind.is_about_a_job() {
        return labels;
    }
    let listed = |part: fn(&Tenant) -> Option<&str>| {
        Vec::from_iter(BTreeSet::from_iter(alert.owner.tenants.iter().filter_map(part))).join(",")
    };
    let [user, job, namespace] = [
        listed(|own| own.user.as_deref()),
        listed(Tenant::job),
        listed(|own| own.namespace.as_deref()),
    ];
    let labels = of_job(&labels, Some(&user), Some(&job), Some(&namespace));
    with(&labels, &[("class", alert.verdict.class.name())])
}

fn of_job(labels: &str, user: Option<&str>, job: Option<&str>, namespace: Option<&str>) -> String {
    let parts = [("owner_user", user), ("owner_job", job), ("owner_namespace", namespace)];
    with(labels, &parts.map(|(name, part)| (name, part.unwrap_or_default())))
}

fn totals(page: &mut Page, own: &GpuStatus, gpu: &str) {
    let (accounts, total) = (&own.accounts, own.accounts.by_class.total());
    let Some((start_ns, end_ns)) = accounts.period_ns else { return };
    page.add(START, "When the GPU's totals start.", gpu, start_ns as f64 / 1e9);
    page.add(END, "How far the GPU's totals reach.", gpu, end_ns as f64 / 1e9);
    for class in verdicts() {
        let seconds = accounts.by_class.0.get(&class).map_or(0.0, |tally| tally.seconds);
        page.add(
            "class_seconds_total",
            "Time under each verdict.",
            &with(gpu, &[("class", class.name())]),
            seconds,
        );
    }
    page.add("gap_seconds_total", "Time without readings.", gpu, accounts.gap_s);
    page.add("burst_seconds_total", "Time covered by counter bursts.", gpu, own.burst_s);
    sums(
        page,
        ["allocated_idle_seconds_total", "energy_joules_total", "tensor_flops_total"],
        gpu,
        &total,
    );
    for (owner, tenure) in
        accounts.by_owner.iter().filter(|(owner, own)| own.is_shown(owner, end_ns))
    {
        for (class, tally) in &tenure.shown.0 {
            let labels = with(&owned(gpu, owner), &[("class", class.name())]);
            let if_any = |seconds: f64| (seconds > 0.0).then_some(seconds);
            page.add(SECONDS, "Time under each verdict.", &labels, tally.seconds);
            page.add(
                STEPS,
                "Time in which bursts showed training.",
                &labels,
                if_any(tally.training_steps_s),
            );
            page.add(BLIND, "Time with busy or blind counters.", &labels, if_any(tally.blind_s));
            page.add(
                STALLED,
                "Time at full utilisation with nothing done.",
                &labels,
                if_any(tally.stalled_s),
            );
            if let Some(bursts) = tenure.shown_bursts.get(class) {
                page.add(BURSTS, "Bursts that were diagnosed.", &labels, if_any(bursts.all.into()));
                for (fault, &count) in &bursts.faults {
                    let labels = with(&labels, &[("kind", fault.name())]);
                    page.add(FAULTS, "Bursts that showed a fault.", &labels, f64::from(count));
                }
            }
            let allocated_idle_s = tally.allocated_idle_s.filter(|_| class.admits(Class::Idle));
            sums(page, [IDLE, ENERGY, FLOPS], &labels, &Tally { allocated_idle_s, ..*tally });
        }
    }
}

fn sums(page: &mut Page, [idle, energy, flops]: [&'static str; 3], labels: &str, tally: &Tally) {
    page.add(idle, "Time allocated but idle.", labels, tally.allocated_idle_s);
    page.add(energy, "Energy used.", labels, tally.energy_j);
    for (bound, count) in tally.tensor_flops.iter().flat_map(|f| [("low", f.low), ("high", f.high)])
    {
        page.add(
            flops,
            "Bounds on dense tensor-core work.",
            &with(labels, &[("bound", bound)]),
            count,
        );
    }
}

/// Where a GPU is shared, each label lists its tenants' parts in one order, between commas.
fn owned(gpu: &str, owner: &Owner) -> String {
    let parts = |t: &Tenant| {
        [&t.user, &t.namespace, &t.pod, &t.container, &t.slurm_job].map(|part| name(part.as_ref()))
    };
    let tenants = Vec::from_iter(owner.tenants.iter().map(parts));
    let listed = |at: usize| match &tenants[..] {
        [sole] => sole[at].clone(),
        all if all.iter().all(|parts| parts[at].is_empty()) => String::new(),
        all => Vec::from_iter(all.iter().map(|parts| parts[at].replace(',', ";"))).join(","),
    };
    let values: [String; 5] = std::array::from_fn(listed);
    let labels =
        with(gpu, &Vec::from_iter(OWNER_LABELS.into_iter().zip(values.iter().map(String::as_str))));
    with(&labels, &[("shared", if owner.shared { "true" } else { "" })])
}
