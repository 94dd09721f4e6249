//! YAML and JSON, within limits: anyone who can create a pod chooses what is parsed here.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess};
use serde_json::Value;

use crate::Error;

/// The most text, and the most that its strings may come to once aliases are expanded.
const MAX_BYTES: usize = 4 << 20;
/// Keys, scalars, lists and mappings. Each takes up to a few hundred bytes once it is parsed.
const MAX_VALUES: usize = 100_000;
const MAX_DEPTH: usize = 64;

pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The one mapping that the text holds.
pub(crate) fn mapping(text: &str) -> Result<Value, Error> {
    if text.len() > MAX_BYTES {
        return Err(Error::new(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    let mut all = match json(text)? {
        Some(value) => vec![value],
        None => yaml(text)?,
    };
    all.retain(|value| !value.is_null());
    match <[Value; 1]>::try_from(all) {
        Ok([value]) if value.is_object() => Ok(value),
        Err(all) if all.is_empty() => Err(Error::new("it is empty")),
        Err(all) => Err(Error::new(format!("it holds {} documents. Give one", all.len()))),
        Ok(_) => Err(Error::new("it is not a YAML or JSON mapping of keys to values")),
    }
}

/// Nothing if the text is not JSON, and an error if it is over a limit.
pub(crate) fn json(text: &str) -> Result<Option<Value>, Error> {
    let counter = Counter { values: &Cell::new(0), depth: 0 };
    match counter.deserialize(&mut serde_json::Deserializer::from_str(text)) {
        Err(error) if error.is_data() => Err(Error::new(error)),
        _ => Ok(serde_json::from_str(text).ok()),
    }
}

fn yaml(text: &str) -> Result<Vec<Value>, Error> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MAX_VALUES,
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: MAX_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        strict_booleans: true,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        match is_over_limit(&error) {
            true => Error::new(too_large()),
            false => Error::new(format!("it is not valid YAML or JSON: {error}")),
        }
    })
}

fn is_over_limit(error: &serde_saphyr::Error) -> bool {
    match error {
        serde_saphyr::Error::AliasError { error, .. } => is_over_limit(error),
        serde_saphyr::Error::Budget { .. } => true,
        // The scanner looks ahead, and so can reach its own limit on depth first.
        other => other.to_string().contains("recursion limit"),
    }
}

/// Walks a document without keeping any of it, and fails at the first limit that it passes.
#[derive(Clone, Copy)]
struct Counter<'a> {
    values: &'a Cell<usize>,
    depth: usize,
}

impl<'de> DeserializeSeed<'de> for Counter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        self.values.update(|values| values + 1);
        if self.values.get() > MAX_VALUES || self.depth > MAX_DEPTH {
            return Err(de::Error::custom(too_large()));
        }
        from.deserialize_any(Self { depth: self.depth + 1, ..self })
    }
}

macro_rules! accept {
    ($($visit:ident($($kind:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> de::Visitor<'de> for Counter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<(), A::Error> {
        while mapping.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }
}

fn too_large() -> String {
    format!(
        "it is over the limit of {MAX_VALUES} values, {MAX_DEPTH} levels or {} MiB of text",
        MAX_BYTES >> 20
    )
}

/// An error names the key at fault. A `version` other than `known` is refused first.
pub(crate) fn typed<T: DeserializeOwned>(mut value: Value, known: u32) -> Result<T, Error> {
    match value.as_object_mut().and_then(|keys| keys.remove("version")) {
        Some(version) if version.to_string().trim_matches('"').parse() != Ok(f64::from(known)) => {
            Err(Error::new(format!("it has version {version}, and only {known} is known")))
        }
        _ => serde_path_to_error::deserialize(value).map_err(Error::new),
    }
}

/// A file that a program wrote, which says what it is.
pub(crate) fn stored<T: DeserializeOwned>(
    bytes: &[u8],
    format: &str,
    known: u32,
) -> Result<T, Error> {
    of_format(mapping(&text(bytes))?, format, known)
}

/// The same, from what has been parsed already.
pub(crate) fn of_format<T: DeserializeOwned>(
    value: Value,
    format: &str,
    known: u32,
) -> Result<T, Error> {
    if value["format"] != format {
        return Err(Error::new(format!("its `format` is not {format}")));
    }
    typed(value, known)
}
