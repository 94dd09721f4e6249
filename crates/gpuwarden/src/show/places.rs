//! Names each row's log, and its host too where the log covers several.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use unicode_width::UnicodeWidthStr;

use crate::output::plain;

/// Where a row comes from.
pub(super) struct Place<'a> {
    pub(super) source: &'a str,
    pub(super) host: Option<&'a str>,
}

/// The paths as the user gave them.
pub(super) fn full(rows: &[Place]) -> Vec<String> {
    named(rows, |path| path)
}

/// Without the folder that all logs share. If that takes more than `room` columns, and their own
/// names tell them apart, without any folder.
pub(super) fn short(rows: &[Place], room: usize) -> Vec<String> {
    let paths: HashSet<&Path> = rows.iter().map(|row| Path::new(row.source)).collect();
    let mut folders = paths.iter().take(1).flat_map(|path| path.ancestors().skip(1));
    let holds = |folder: &Path, path: &Path| path != folder && path.starts_with(folder);
    let shared = folders.find(|folder| paths.iter().all(|path| holds(folder, path)));
    let within = named(rows, |path| {
        shared.and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(path)
    });
    let names: HashSet<_> = paths.iter().map(|path| path.file_name()).collect();
    match within.iter().any(|place| place.width() > room) && names.len() == paths.len() {
        true => named(rows, |path| path.file_name().map_or(path, Path::new)),
        false => within,
    }
}

fn named(rows: &[Place], shorten: impl Fn(&Path) -> &Path) -> Vec<String> {
    let mut hosts = HashMap::<_, HashSet<_>>::new();
    for row in rows {
        hosts.entry(&row.source).or_default().insert(&row.host);
    }
    let place = |row: &Place| {
        let log = shorten(Path::new(row.source)).display();
        match &row.host {
            Some(host) if hosts[&row.source].len() > 1 => plain(&format!("{log} {host}")),
            _ => plain(&log.to_string()),
        }
    };
    rows.iter().map(place).collect()
}
