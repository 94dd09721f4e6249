//! Says what an audit could not tell.

use std::collections::BTreeSet;

use gpuwarden_detect::Verdict;
use gpuwarden_trace::Clock;

use crate::gpu_audit::GpuAudit;
use crate::slice::Slice;
use crate::words::{self, length};

/// Signals start a moment apart, which leaves less than this of a card's time unexplained.
const SLIGHT_SHARE: f64 = 0.05;
const SLIGHT_S: f64 = 5.0;
const MAX_CAUSES: usize = 5;

pub(crate) fn of(gpus: &[GpuAudit], has_policy: bool) -> Vec<String> {
    let mut all = Vec::from_iter(of_time(gpus));
    all.extend(of_cards(gpus, has_policy));
    all.extend(gpus.iter().filter_map(false_counter).take(MAX_CAUSES));
    let causes = BTreeSet::from_iter(gpus.iter().flat_map(|gpu| &gpu.card.gap_causes));
    all.extend(causes.iter().take(MAX_CAUSES).map(|cause| format!("A gap's cause: {cause}")));
    all
}

fn false_counter(gpu: &GpuAudit) -> Option<String> {
    let ratio = gpu.card.false_counter_ratio?;
    let (size, factor) = if ratio > 1.0 { ("more", ratio) } else { ("less", 1.0 / ratio) };
    Some(format!(
        "The energy counter of {} gives {factor:.1} times {size} than its power readings, so it is \
         set aside. Check the unit of each.",
        gpu.card.label
    ))
}

fn of_time(gpus: &[GpuAudit]) -> impl Iterator<Item = String> {
    fn time(gpu: &GpuAudit, wanted: fn(&Slice) -> bool) -> f64 {
        gpu.card.slices.iter().filter(|slice| wanted(slice)).map(Slice::card_seconds).sum()
    }
    type Seconds = fn(&GpuAudit) -> f64;
    let kinds: [(&str, Seconds, &str); 11] = [
        ("No readings", |gpu| gpu.gap_hours * 3600.0, "Gaps are in no total."),
        (
            "Readings too far apart to confirm a policy",
            |gpu| time(gpu, |slice| !slice.is_observed),
            "The totals take each reading to hold until the next.",
        ),
        (
            "Stalled",
            |gpu| time(gpu, |slice| slice.is_stalled),
            "Full utilisation with no memory traffic and near-idle power is a hung job or a kernel \
             that only holds the card. It is not counted as waste.",
        ),
        (
            "No single class",
            |gpu| time(gpu, |slice| !matches!(slice.verdict, Verdict::Is(_))),
            "Counter bursts tell the classes apart, and gpuwarden's agent and recorder take them.",
        ),
        (
            "No power readings",
            |gpu| (gpu.total.hours - gpu.total.energy_hours) * 3600.0,
            "Energy and its cost leave that time out.",
        ),
        (
            "No FLOP count",
            |gpu| (gpu.total.hours - gpu.total.tensor_hours) * 3600.0,
            "It needs tensor activity and the SM clock, from a whole data-centre card of a known model.",
        ),
        (
            "No known owner",
            |gpu| time(gpu, |slice| slice.owner.tenants.is_empty() && !slice.is_free()),
            "Owners come from gpuwarden's agent and recorder, from exporters' job and pod labels, and from --sacct.",
        ),
        (
            "Busy or blind counters",
            |gpu| time(gpu, |slice| slice.is_blind),
            "A profiler held them, the agent may not read them, or they read zero under load.",
        ),
        (
            "Several users at once",
            |gpu| time(gpu, |slice| slice.owner.shared),
            "Counters cover the whole GPU, so that time cannot be split between them.",
        ),
        (
            "No measure of waste",
            |gpu| time(gpu, |slice| slice.is_waste().is_none()),
            "It needs a verdict, and memory readings or processes.",
        ),
        (
            "MIG instances",
            |gpu| time(gpu, |slice| slice.mig_instance.is_some()),
            "A card's hours and energy are counted once, in equal parts for its instances.",
        ),
    ];
    kinds.into_iter().filter_map(|(what, seconds, so)| {
        let each = gpus.iter().map(|gpu| (seconds(gpu), SLIGHT_SHARE * gpu.card.seconds()));
        let times = Vec::from_iter(each.filter(|(s, bar)| *s > bar.min(SLIGHT_S)).map(|t| t.0));
        let (time, gpus) = (length(times.iter().sum()), words::gpus(times.len()));
        (!times.is_empty()).then(|| format!("{what} for {time} in all, on {gpus}. {so}"))
    })
}

fn of_cards(gpus: &[GpuAudit], has_policy: bool) -> Vec<String> {
    let sources = BTreeSet::from_iter(gpus.iter().flat_map(|gpu| &gpu.card.sources));
    let is_nameless = |gpu: &GpuAudit| {
        gpu.card.uuid.is_none() && (gpu.card.host.is_none() || gpu.card.index.is_none())
    };
    type Kind<'a> = (&'a str, &'a dyn Fn(&GpuAudit) -> bool, &'a str);
    let kinds: [Kind; 6] = [
        ("No rule covers", &|gpu| has_policy && gpu.status.is_none(), ""),
        (
            "No UUID, and no host and index, for",
            &|gpu| sources.len() > 1 && is_nameless(gpu),
            " Each log is taken to be of different GPUs. If the logs are of one machine, give --host.",
        ),
        (
            "No dates for",
            &|gpu| gpu.card.clock == Clock::Elapsed,
            " Such a log stands alone, and covers only its own time.",
        ),
        (
            "No times for",
            &|gpu| gpu.card.clock == Clock::Assumed,
            " Hours take the rows to be 1 s apart, and energy is left out. Give --interval.",
        ),
        (
            "The model was not tested on the card model of",
            &|gpu| !gpu.card.is_tested,
            " Verdicts there are less sure.",
        ),
        (
            "Energy may include the CPU on",
            &|gpu| gpu.card.name.as_ref().is_some_and(|name| name.contains("GH200")),
            " A GH200's counter covers its whole module.",
        ),
    ];
    let sentence = |(what, applies, so): Kind| {
        let count = gpus.iter().filter(|gpu| applies(gpu)).count();
        (count > 0).then(|| format!("{what} {}.{so}", words::gpus(count)))
    };
    kinds.into_iter().filter_map(sentence).collect()
}
