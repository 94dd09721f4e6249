//! Units, and their conversion to the ones that signals use.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::read) enum Dimension {
    Share,
    /// A size or a rate. Logs often leave out the "per second".
    Data,
    Power,
    Energy,
    Temperature,
    Frequency,
    Time,
    Count,
}

/// A value in this unit is `(value - zero) * times / per` in ours. Dividing keeps 117430 mW at
/// 117.43 W, which a factor of 0.001 does not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::read) struct Unit {
    pub(in crate::read) dimension: Dimension,
    zero: f64,
    times: f64,
    per: f64,
}

impl Unit {
    pub(in crate::read) const PERCENT: Self = Self::ours(Dimension::Share);
    pub(in crate::read) const RATIO: Self = Self::new(Dimension::Share, 100.0, 1.0);
    pub(in crate::read) const BYTES: Self = Self::new(Dimension::Data, 1.0, 1_048_576.0);
    pub(in crate::read) const GIB: Self = Self::new(Dimension::Data, 1024.0, 1.0);
    pub(in crate::read) const MILLIWATTS: Self = Self::new(Dimension::Power, 1.0, 1e3);
    pub(in crate::read) const MICROWATTS: Self = Self::new(Dimension::Power, 1.0, 1e6);
    pub(in crate::read) const HERTZ: Self = Self::new(Dimension::Frequency, 1.0, 1e6);

    const fn new(dimension: Dimension, times: f64, per: f64) -> Self {
        Self { dimension, zero: 0.0, times, per }
    }

    /// Percent, MiB, W, J, °C, MHz or seconds.
    pub(in crate::read) const fn ours(dimension: Dimension) -> Self {
        Self::new(dimension, 1.0, 1.0)
    }

    #[inline]
    pub(in crate::read) fn convert(&self, value: f64) -> f64 {
        let scaled = (value - self.zero) * self.times;
        if self.per == 1.0 { scaled } else { scaled / self.per }
    }

    /// Reads a unit in any letter case and punctuation, such as `[MiB]`, `KB/s` or `GPM:%`.
    pub(in crate::read) fn parse(text: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(text.get(..24).unwrap_or(text));
        Self::from_word(squash(&text).trim_start_matches("gpm"))
    }

    /// Reads a unit that has been through [`squash`].
    pub(in crate::read) fn from_word(word: &str) -> Option<Self> {
        use Dimension::{Energy, Frequency, Power, Temperature, Time};
        Some(match word {
            "pct" | "percent" | "percentage" | "perc" | "percentpct" | "pctpct" => Self::PERCENT,
            "ratio" | "fraction" | "frac" => Self::RATIO,
            "w" | "watt" | "watts" => Self::ours(Power),
            "mw" | "mwatts" | "milliwatts" => Self::MILLIWATTS,
            "uw" | "microwatts" => Self::MICROWATTS,
            "kw" | "kilowatts" => Self::new(Power, 1e3, 1.0),
            "j" | "joule" | "joules" => Self::ours(Energy),
            "mj" | "millijoules" => Self::new(Energy, 1.0, 1e3),
            "uj" | "microjoules" => Self::new(Energy, 1.0, 1e6),
            "kj" => Self::new(Energy, 1e3, 1.0),
            "wh" => Self::new(Energy, 3600.0, 1.0),
            "kwh" => Self::new(Energy, 3.6e6, 1.0),
            "c" | "degc" | "celsius" => Self::ours(Temperature),
            "f" | "degf" | "fahrenheit" => Self { zero: 32.0, ..Self::new(Temperature, 5.0, 9.0) },
            "hz" | "hertz" => Self::HERTZ,
            "khz" => Self::new(Frequency, 1.0, 1e3),
            "mhz" => Self::ours(Frequency),
            "ghz" => Self::new(Frequency, 1e3, 1.0),
            "s" | "sec" | "secs" | "second" | "seconds" => Self::ours(Time),
            "ms" | "msec" | "millis" | "milliseconds" => Self::new(Time, 1.0, 1e3),
            "us" | "usec" | "micros" | "microseconds" => Self::new(Time, 1.0, 1e6),
            "ns" | "nanos" | "nanoseconds" => Self::new(Time, 1.0, 1e9),
            "min" | "mins" | "minutes" => Self::new(Time, 60.0, 1.0),
            "h" | "hours" => Self::new(Time, 3600.0, 1.0),
            _ => {
                let rates = ["", "s", "ps", "sec", "pers", "persec", "persecond"];
                return rates.iter().find_map(|rate| Self::size(word.strip_suffix(rate)?));
            }
        })
    }

    /// GPU tools write KB, MB and GB for powers of 1024.
    fn size(word: &str) -> Option<Self> {
        Some(match word {
            "b" | "byte" | "bytes" => Self::BYTES,
            "kb" | "kib" | "kilobytes" => Self::new(Dimension::Data, 1.0, 1024.0),
            "mb" | "mib" | "megabytes" => Self::ours(Dimension::Data),
            "gb" | "gib" | "gigabytes" => Self::GIB,
            _ => return None,
        })
    }
}

/// Keeps only a name's letters and digits, in lower case, so that spellings of it compare equal.
pub(in crate::read) fn squash(name: &str) -> String {
    let mut squashed = String::with_capacity(name.len());
    for character in name.chars() {
        match character {
            '%' => squashed.push_str("pct"),
            'µ' | 'μ' => squashed.push('u'),
            '℃' => squashed.push('c'),
            // The first byte of a UTF-8 degree sign, after a trip through Latin-1.
            'Â' | 'º' => {}
            _ if character.is_alphanumeric() => squashed.push(character.to_ascii_lowercase()),
            _ => {}
        }
    }
    squashed
}
