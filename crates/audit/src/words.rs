//! Quantities as they read in a sentence.

use gpuwarden_trace::format_time;

/// A length of time in the unit that suits it.
pub fn length(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// A time in UTC, to the second.
pub fn moment(time_ns: i64) -> String {
    format_time(time_ns.saturating_sub(time_ns.rem_euclid(1_000_000_000)))
}

/// A share, rounded down so that only the whole reads as 100%.
pub fn percent(share: f64) -> String {
    match (1000.0 * share + 1e-6).floor() / 10.0 {
        0.0 if share > 0.0 => "under 0.1%".to_owned(),
        rounded => format!("{rounded}%"),
    }
}

pub(crate) fn gpus(count: usize) -> String {
    format!("{count} GPU{}", if count == 1 { "" } else { "s" })
}

/// A quantity, or a dash where nothing was measured. What is not nothing never reads as 0.
pub fn amount(value: Option<f64>) -> String {
    match value {
        None => "-".to_owned(),
        Some(0.0) => "0".to_owned(),
        Some(..0.001) => "<0.001".to_owned(),
        Some(value @ ..1.0) => format!("{value:.3}"),
        Some(value @ ..1000.0) => format!("{value:.2}"),
        Some(value) => format!("{value:.0}"),
    }
}
