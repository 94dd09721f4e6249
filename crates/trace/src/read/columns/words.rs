//! Reads a home-made column name as a bag of known words and a unit, so that `GPU Util (%)`,
//! `utilization.gpu` and `gpuUtilPercent` need no entries of their own. One unknown word, such as
//! `cpu` or `max`, rules a name out.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use super::role::{Quantity, Role};
use crate::Signal;
use crate::read::cell::unit::{Dimension, Unit, squash};

/// Whole names, best first.
const LABELS: &[(Role, &str)] = &[
    (
        Role::Index,
        "index idx id gpu entity entityid number num no deviceindex deviceidx deviceid card ordinal minornumber device localrank rank",
    ),
    (Role::Uuid, "uuid deviceuuid uniqueid"),
    (
        Role::Name,
        "productname modelname cardseries devicename marketname name model type cardmodel",
    ),
    (
        Role::Host,
        "hostname host nodename node machine server kubernetesnode hostid nodeid machinename machineid servername serverid computername computer hostip nodeip instance",
    ),
    (Role::Mig, "miginstance iid instanceid migid gi giid"),
    (Role::Slot, "pcibusid busid pcibus bdf serial serialnumber"),
    (Role::Pod, "pod podname exportedpod"),
    (Role::Metric, "metric metricname series field fieldname key tag variable"),
    (Role::Value, "value metricvalue"),
    (Role::Date, "date day datum"),
];

/// Names for the time, best first. A unit can follow.
const TIMES: &str = "timestamp timestamputc timestampepoch timestampunix timestampiso unixtimestamp \
    utctimestamp isotimestamp datetime datetimeutc timeutc utctime utc unixtime timeunix unix \
    epochtime timeepoch unixepoch timeiso isotime ts tsutc tsunix tsepoch tsiso unixts tunix tepoch \
    querytime sampletime walltime wallclock twall localtime currenttime time zeit uhrzeit \
    zeitstempel 时间戳 时间 epoch elapsed elapsedtime timeelapsed telapsed relativetime relativetimewall \
    relativetimeprocess reltime timerel trel timeoffset timesincestart runtime monotonic tmono t";

/// Each line gives the spellings of one word.
const SYNONYMS: &[&str] = &[
    "util utilization utilisation utilized load busy auslastung 利用率",
    "usage use 使用率 占用率 使用 占用",
    "used 已用",
    "mem memory speicher",
    "bandwidth bw",
    "temp temperature temperatur 温度",
    "power pwr leistung 功耗 功率",
    "draw consumption",
    "clock clocks clk freq frequency",
    "graphics gr core gfx",
    "limit cap",
    "instant instantaneous inst",
    "active activity",
    "encoder enc nvenc",
    "decoder dec nvdec",
    "tx transmit sent",
    "rx receive received",
    "pcie pci",
    "allocated alloc",
    "int integer",
    "occupancy occ",
    "throttle event events",
    "reasons reason",
];
const GPU_WORDS: &str = "gpu pergpu nvidia nvml dcgm cuda amd rocm gpuwarden";
const GPU_MEMORY_WORDS: &str = "vram fb framebuffer 显存";
const FILLER: &str =
    "smi device current cur sensor pipe throughput metrics stats data fields in rate prof";
const AVERAGES: &str = "avg average mean";

const fn signal(signal: Signal) -> Quantity {
    Quantity::Signal(signal)
}

/// The words of each quantity's names, best first.
const READINGS: &[(Quantity, &str)] = &[
    (
        signal(Signal::GpuUtilization),
        "util, usage, graphics util, graphics usage, graphics active, sm util, compute util, duty cycle, sm",
    ),
    (
        signal(Signal::MemUtilization),
        "mem util, mem copy util, mem controller util, mem bandwidth util, umc active",
    ),
    (
        signal(Signal::MemUsed),
        "mem used, mem total used, mem used dedicated, mem dedicated, mem usage, mem, mem allocated",
    ),
    (signal(Signal::MemTotal), "mem total, mem size, mem capacity"),
    (Quantity::MemFree, "mem free"),
    (Quantity::MemReserved, "mem reserved"),
    (
        signal(Signal::PowerDraw),
        "power draw, power usage, power, socket power, graphics package power, socket graphics package power, board power, board power draw, total board power, package power, chip power draw",
    ),
    (signal(Signal::PowerInstant), "power draw instant, power instant, power usage instant"),
    (
        signal(Signal::PowerLimit),
        "enforced power limit, power limit, power management limit, max graphics package power",
    ),
    (signal(Signal::Energy), "total energy draw, total energy, energy counter, energy"),
    (signal(Signal::Temperature), "temp, graphics temp, edge temp, junction temp, hotspot temp"),
    (
        signal(Signal::SmClock),
        "sm clock, graphics clock, sclk clock speed, sclk, sclk clock level, clock, clock speed",
    ),
    (signal(Signal::MemClock), "mem clock, mclk clock speed, mclk, mclk clock level"),
    (signal(Signal::PcieTx), "pcie tx"),
    (signal(Signal::PcieRx), "pcie rx"),
    (signal(Signal::NvlinkTx), "nvlink tx"),
    (signal(Signal::NvlinkRx), "nvlink rx"),
    (signal(Signal::EncoderUtil), "encoder util, encoder usage, encoder"),
    (signal(Signal::DecoderUtil), "decoder util, decoder usage, decoder"),
    (signal(Signal::FanSpeed), "fan speed, fan"),
    (signal(Signal::SmActive), "sm active"),
    (signal(Signal::SmOccupancy), "sm occupancy"),
    (signal(Signal::TensorActive), "tensor active, tensor graphics active, tensor util"),
    (signal(Signal::DramActive), "dram active"),
    (signal(Signal::Fp64Active), "fp64 active, fp64 util"),
    (signal(Signal::Fp32Active), "fp32 active, fp32 util"),
    (signal(Signal::Fp16Active), "fp16 active, fp16 util"),
    (signal(Signal::IntActive), "int active, int util"),
    (signal(Signal::ThrottleReasons), "clock throttle reasons active, clock throttle reasons"),
];

type Bag = BTreeSet<&'static str>;

#[derive(Clone, Copy)]
enum Word {
    Plain(&'static str),
    Gpu,
    GpuMemory,
    Filler,
    Average,
}

struct Vocabulary {
    words: HashMap<&'static str, Word>,
    readings: HashMap<Bag, (Quantity, u8)>,
    signals: HashMap<String, Signal>,
}

static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    let (mut words, mut readings) = (HashMap::new(), HashMap::new());
    for &(quantity, names) in READINGS {
        for (rank, name) in (1..).zip(names.split(", ")) {
            words.extend(name.split(' ').map(|word| (word, Word::Plain(word))));
            readings.insert(name.split(' ').collect(), (quantity, rank));
        }
    }
    for line in SYNONYMS {
        let first = line.split(' ').next().unwrap_or(line);
        words.extend(line.split(' ').map(|word| (word, Word::Plain(first))));
    }
    let kinds = [
        (GPU_WORDS, Word::Gpu),
        (GPU_MEMORY_WORDS, Word::GpuMemory),
        (FILLER, Word::Filler),
        (AVERAGES, Word::Average),
    ];
    for (list, kind) in kinds {
        words.extend(list.split(' ').map(|word| (word, kind)));
    }
    let signals = Signal::ALL.iter().map(|&signal| (squash(signal.name()), signal)).collect();
    Vocabulary { words, readings, signals }
});

pub(super) struct Meaning {
    pub(super) role: Role,
    pub(super) unit: Option<Unit>,
    pub(super) rank: u8,
    pub(super) names_gpu: bool,
    pub(super) is_average: bool,
}

/// The signal that we ourselves call `key`. Like every key here, it has been through [`squash`].
pub(super) fn own_signal(key: &str) -> Option<Signal> {
    VOCABULARY.signals.get(key).copied()
}

pub(super) fn describe(key: &str) -> Option<Meaning> {
    label(key).or_else(|| time(key)).or_else(|| reading(key))
}

pub(super) fn label(key: &str) -> Option<Meaning> {
    let bare = key.strip_prefix("gpu").filter(|rest| !rest.is_empty());
    LABELS.iter().find_map(|&(role, names)| {
        let rank = names.split(' ').position(|name| name == bare.unwrap_or(key))? as u8;
        let names_gpu = bare.is_some();
        Some(Meaning {
            role,
            unit: None,
            rank: if names_gpu { rank } else { rank + 16 },
            names_gpu,
            is_average: false,
        })
    })
}

fn time(key: &str) -> Option<Meaning> {
    let time_unit = |word| Unit::from_word(word).filter(|unit| unit.dimension == Dimension::Time);
    let names = (0..).zip(TIMES.split(' '));
    let exact = names.clone().find(|(_, name)| *name == key).map(|(rank, _)| (rank, None));
    let (rank, unit) = exact
        .or_else(|| {
            names
                .clone()
                .find_map(|(rank, name)| Some((rank, Some(time_unit(key.strip_prefix(name)?)?))))
        })
        .or_else(|| ["seconds", "secs", "sec"].contains(&key).then(|| (100, time_unit(key))))?;
    Some(Meaning { role: Role::Time, unit, rank, names_gpu: false, is_average: false })
}

fn reading(key: &str) -> Option<Meaning> {
    let key = key.strip_prefix("system").filter(|rest| rest.starts_with("gpu")).unwrap_or(key);
    // This one word can follow the unit, as in `power_w_mean`.
    let stem = AVERAGES.split(' ').find_map(|word| key.strip_suffix(word));
    let mut words = Vec::new();
    let unit = split(stem.unwrap_or(key), &mut words)?;
    let (mut bag, mut names_gpu, mut averaged) = (Bag::new(), false, stem.is_some());
    for word in words {
        names_gpu |= matches!(word, Word::Gpu | Word::GpuMemory);
        averaged |= matches!(word, Word::Average);
        match word {
            Word::Plain(word) => bag.extend([word]),
            Word::GpuMemory => bag.extend(["mem"]),
            _ => {}
        }
    }
    match unit.map(|unit| unit.dimension).filter(|_| bag.is_empty()) {
        Some(Dimension::Share) if names_gpu => bag.extend(["util"]),
        Some(Dimension::Power) if names_gpu || key.starts_with("watt") => bag.extend(["power"]),
        _ => {}
    }
    let &(quantity, rank) = VOCABULARY.readings.get(&bag)?;
    let quantity = unit.map_or(Some(quantity), |unit| quantity.measured_in(unit))?;
    names_gpu |= bag.contains("sm")
        || bag.contains("board")
        || matches!(quantity, Quantity::Signal(signal) if signal.tier() == crate::Tier::Profiling);
    let rank = rank * 2 + u8::from(averaged) + if names_gpu { 0 } else { 32 };
    Some(Meaning { role: Role::Reading(quantity), unit, rank, names_gpu, is_average: averaged })
}

/// Cuts `key` into known words, longest first, and gives the unit that is left over, if any.
fn split(key: &str, words: &mut Vec<Word>) -> Option<Option<Unit>> {
    const MAX_WORDS: usize = 9;
    const MAX_WORD_BYTES: usize = 13;
    if key.is_empty() {
        return Some(None);
    }
    if words.len() > MAX_WORDS {
        return None;
    }
    for length in (2..=MAX_WORD_BYTES).rev() {
        let Some((first, rest)) = key.split_at_checked(length) else { continue };
        let Some(&word) = VOCABULARY.words.get(first) else { continue };
        words.push(word);
        if let Some(unit) = split(rest, words) {
            return Some(unit);
        }
        words.pop();
    }
    if let Some(unit) = Unit::from_word(key) {
        return Some(Some(unit));
    }
    // A unit can also stand before a word, as in `mem_mb_used`.
    let (unit, rest) = ["percent", "pct", "mib", "mb", "gib", "gb"]
        .iter()
        .find_map(|unit| Some((unit, key.strip_prefix(unit)?)))?;
    let known = words.len();
    if split(rest, words) == Some(None) {
        return Some(Unit::from_word(unit));
    }
    words.truncate(known);
    None
}
