//! Rated power and memory of common cards, for logs that leave them out, and whether a card can
//! drive a display.

/// A model's words, its rated watts and its memory in GiB. A name must hold all of an entry's
/// words, and the entry with the most wins. Zero marks what varies within the model.
const CARDS: &[(&str, f32, f32)] = &[
    ("b200", 1000.0, 179.0),
    ("gb200", 1200.0, 185.0),
    ("gh200", 700.0, 0.0),
    ("h200", 700.0, 140.0),
    ("h200 nvl", 600.0, 140.0),
    ("h100", 700.0, 80.0),
    ("h100 pcie", 350.0, 80.0),
    ("h100 nvl", 400.0, 94.0),
    ("h800", 700.0, 80.0),
    ("h800 pcie", 350.0, 80.0),
    ("a100", 400.0, 0.0),
    ("a100 40gb", 400.0, 40.0),
    ("a100 80gb", 400.0, 80.0),
    ("a100 40gb pcie", 250.0, 40.0),
    ("a100 80gb pcie", 300.0, 80.0),
    ("a40", 300.0, 45.0),
    ("a30", 165.0, 24.0),
    ("a10", 150.0, 22.5),
    ("a10g", 300.0, 22.5),
    ("l40", 300.0, 45.0),
    ("l40s", 350.0, 45.0),
    ("l4", 72.0, 22.5),
    ("t4", 70.0, 15.0),
    ("v100", 300.0, 0.0),
    ("v100 16gb", 300.0, 16.0),
    ("v100 32gb", 300.0, 32.0),
    ("v100 16gb pcie", 250.0, 16.0),
    ("v100 32gb pcie", 250.0, 32.0),
    ("v100s", 250.0, 32.0),
    ("p100", 250.0, 0.0),
    ("p40", 250.0, 24.0),
    ("rtx a6000", 300.0, 48.0),
    ("rtx a5000", 230.0, 24.0),
    ("rtx a4000", 140.0, 16.0),
    ("rtx 6000 ada", 300.0, 48.0),
    ("rtx 5000 ada", 250.0, 32.0),
    ("rtx 4000 ada", 130.0, 20.0),
    ("rtx 2000 ada", 70.0, 16.0),
    ("titan rtx", 280.0, 24.0),
    ("5090", 575.0, 32.0),
    ("5080", 360.0, 16.0),
    ("4090", 450.0, 24.0),
    ("4080", 320.0, 16.0),
    ("4070", 200.0, 12.0),
    ("4070 ti", 285.0, 0.0),
    ("4060", 115.0, 8.0),
    ("4060 ti", 160.0, 0.0),
    ("3090", 350.0, 24.0),
    ("3090 ti", 450.0, 24.0),
    ("3080", 320.0, 0.0),
    ("3080 ti", 350.0, 12.0),
    ("3070", 220.0, 8.0),
    ("3070 ti", 290.0, 8.0),
    ("3060", 170.0, 12.0),
    ("3060 ti", 200.0, 8.0),
    ("2080 ti", 250.0, 11.0),
    ("1080 ti", 250.0, 11.0),
    ("mi300x", 750.0, 192.0),
    ("mi210", 300.0, 64.0),
];
/// A laptop's card shares a number with a desktop's, and little else.
const PORTABLE: [&str; 4] = ["laptop", "mobile", "max", "maxq"];
/// Words in the names of data-centre cards that are not in [`CARDS`].
const DATA_CENTRE: [&str; 14] = [
    "tesla", "instinct", "server", "b100", "b300", "gb300", "h20", "a800", "a16", "a2", "l20",
    "mi100", "mi250", "mi250x",
];
/// The brands of cards that have display outputs.
const DESKTOP: [&str; 7] = ["geforce", "rtx", "gtx", "quadro", "titan", "radeon", "arc"];
/// No GeForce card has more memory or a higher power limit than the RTX 5090 can be given.
const DESKTOP_MAX_MB: f32 = 32.0 * 1024.0;
const DESKTOP_MAX_W: f32 = 600.0;
/// The fixed memory clocks of data-centre cards with HBM, from the P100 to the B200.
const HBM_CLOCKS_MHZ: [f32; 9] =
    [715.0, 877.0, 1107.0, 1215.0, 1512.0, 1593.0, 2619.0, 3201.0, 3996.0];

/// What a card can hold and draw. The log's own figures take the place of the table's.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Capacity {
    pub(crate) power_w: Option<f32>,
    pub(crate) rated_w: Option<f32>,
    pub(crate) memory_mb: Option<f32>,
    /// Whether it is a data centre's card, which drives no display. `None` if nothing tells.
    pub(crate) headless: Option<bool>,
}

impl Capacity {
    pub(crate) fn rated(name: Option<&str>) -> Self {
        let known = |value: f32| (value > 0.0).then_some(value);
        let card = name.and_then(look_up);
        let rated_w = card.and_then(|&(_, watts, _)| known(watts));
        Self {
            power_w: rated_w,
            rated_w,
            memory_mb: card.and_then(|&(_, _, gib)| known(gib * 1024.0)),
            headless: name.and_then(is_named_headless),
        }
    }

    /// The higher of its rating and its limit. A lowered limit does not lower what it draws at rest.
    pub(crate) fn full_w(&self) -> Option<f32> {
        self.rated_w.into_iter().chain(self.power_w).reduce(f32::max)
    }

    pub(crate) fn is_headless(&self) -> bool {
        self.headless == Some(true)
    }

    /// Where the name does not tell, knows a data centre's card by readings that no GeForce gives.
    pub(crate) fn recognise(&mut self, held_mb: &[f32], memory_clock_mhz: &[f32]) {
        let is_large = held_mb.iter().chain(&self.memory_mb).any(|&mb| mb > DESKTOP_MAX_MB)
            || self.power_w.is_some_and(|watts| watts > DESKTOP_MAX_W);
        let has_hbm = HBM_CLOCKS_MHZ.iter().any(|hbm| {
            !memory_clock_mhz.is_empty()
                && memory_clock_mhz.iter().all(|mhz| (mhz - hbm).abs() <= 1.0)
        });
        self.headless = self.headless.or((is_large || has_hbm).then_some(true));
    }
}

fn is_named_headless(name: &str) -> Option<bool> {
    let words = words(name);
    let has = |any: &[&str]| words.iter().any(|word| any.contains(&word.as_str()));
    if has(&DATA_CENTRE) || has(&DESKTOP) {
        return Some(has(&DATA_CENTRE));
    }
    // Only desktop cards are named by a bare number.
    matching(&words).next().map(|card| card.0.starts_with(char::is_alphabetic))
}

/// The most that the card of this name is rated to draw, if it is a common one.
pub fn rated_power_w(name: &str) -> Option<f64> {
    Capacity::rated(Some(name)).power_w.map(f64::from)
}

/// What cards of one model have in common, whatever their memory or board.
pub(crate) fn model_of(name: &str) -> String {
    let vendor = ["nvidia", "geforce", "tesla", "amd"];
    let words = words(name);
    let shortest = look_up(name).and_then(|_| matching(&words).min_by_key(|card| card.0.len()));
    let rest = || words.iter().filter(|word| !vendor.contains(&word.as_str())).cloned();
    shortest.map_or_else(|| Vec::from_iter(rest()).join(" "), |card| card.0.to_owned())
}

fn look_up(name: &str) -> Option<&'static (&'static str, f32, f32)> {
    let words = words(name);
    let portable = words.iter().any(|word| PORTABLE.contains(&word.as_str()));
    matching(&words).max_by_key(|card| card.0.split(' ').count()).filter(|_| !portable)
}

fn matching(words: &[String]) -> impl Iterator<Item = &'static (&'static str, f32, f32)> {
    CARDS.iter().filter(|card| card.0.split(' ').all(|word| words.iter().any(|own| own == word)))
}

pub(crate) fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_ascii_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_entry_wins() {
        let watts = |name| Capacity::rated(Some(name)).power_w;
        assert_eq!(watts("NVIDIA H100 80GB HBM3"), Some(700.0));
        assert_eq!(watts("NVIDIA H100 PCIe"), Some(350.0));
        assert_eq!(watts("NVIDIA A100-PCIE-40GB"), Some(250.0));
        assert_eq!(watts("NVIDIA GeForce RTX 4090 Laptop GPU"), None);
        assert_eq!(watts("NVIDIA A1000"), None);
    }

    #[test]
    fn a_name_tells_whether_a_card_drives_a_display() {
        let headless = |name| Capacity::rated(Some(name)).headless;
        for name in
            ["NVIDIA L4", "Tesla K80", "NVIDIA H20", "RTX PRO 6000 Blackwell Server Edition"]
        {
            assert_eq!(headless(name), Some(true), "{name}");
        }
        for name in ["4090 Laptop", "NVIDIA RTX A6000", "Quadro P4000", "AMD Radeon RX 7900 XTX"] {
            assert_eq!(headless(name), Some(false), "{name}");
        }
        assert_eq!(headless("NVIDIA Graphics Device"), None);
    }

    #[test]
    fn boards_of_one_chip_are_one_model() {
        assert_eq!(model_of("NVIDIA H100 PCIe"), model_of("H100 80GB HBM3"));
        assert_ne!(model_of("RTX 4090 Mobile"), model_of("RTX 4090"));
    }
}
