//! One rule, and whose time it is about.

use std::fmt;

use gpuwarden_detect::Class;

use crate::fleet::Card;
use crate::slice::Slice;
use crate::words::{length, percent};

/// An empty list of hosts, GPUs or users means all of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Rule {
    pub(super) name: String,
    pub(super) hosts: Vec<String>,
    pub(super) gpus: Vec<String>,
    pub(super) users: Vec<String>,
    pub(super) classes: Option<Vec<Class>>,
    pub(super) max_tensor_flops: Option<f64>,
    pub(super) max_idle_s: Option<f64>,
    pub(super) min_coverage: Option<f64>,
}

/// Whether a rule is about something. What only may be its concern cannot break it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Applies {
    No,
    Maybe,
    Yes,
}

impl Rule {
    pub(super) fn may_cover(&self, card: &Card) -> bool {
        self.covers(card) != Applies::No
    }

    pub(super) fn covers(&self, card: &Card) -> Applies {
        let host = self.hosts.iter().map(|pattern| is_host(pattern, card)).max();
        let gpu = self.gpus.iter().map(|pattern| is_gpu(pattern, card)).max();
        host.unwrap_or(Applies::Yes).min(gpu.unwrap_or(Applies::Yes))
    }

    pub(super) fn owns(&self, slice: &Slice) -> Applies {
        let users = &slice.owner.users;
        let is_named = |user: &&String| self.users.iter().any(|pattern| fits(pattern, user));
        let has_stranger = users.len() <= usize::from(slice.owner.shared);
        match users.iter().filter(is_named).count() {
            _ if self.users.is_empty() => Applies::Yes,
            _ if has_stranger => Applies::Maybe,
            0 => Applies::No,
            named if named == users.len() => Applies::Yes,
            _ => Applies::Maybe,
        }
    }

    /// The names in it that no log shows. A missing log or a misspelling must not pass for kept.
    pub(super) fn absentees(&self, cards: &[Card]) -> impl Iterator<Item = String> {
        fn is_user(pattern: &str, card: &Card) -> Applies {
            let mut users = card.slices.iter().flat_map(|slice| &slice.owner.users);
            known(Some(users.any(|user| fits(pattern, user))))
        }
        type Test = fn(&str, &Card) -> Applies;
        let lists: [(&str, &[String], Test); 3] = [
            ("host", &self.hosts, is_host),
            ("GPU", &self.gpus, is_gpu),
            ("user", &self.users, is_user),
        ];
        lists.into_iter().flat_map(move |(noun, patterns, test)| {
            let is_absent = move |p: &&String| cards.iter().all(|c| test(p, c) != Applies::Yes);
            patterns.iter().filter(is_absent).map(move |pattern| format!("the {noun} {pattern}"))
        })
    }
}

fn known(answer: Option<bool>) -> Applies {
    answer.map_or(Applies::Maybe, |yes| if yes { Applies::Yes } else { Applies::No })
}

fn is_host(pattern: &str, card: &Card) -> Applies {
    known(card.host.as_ref().map(|host| fits(&pattern.to_lowercase(), &host.to_lowercase())))
}

fn is_gpu(pattern: &str, card: &Card) -> Applies {
    known(match pattern.parse::<u32>() {
        Ok(index) => card.index.map(|own| own == index),
        Err(_) => card.uuid.as_ref().map(|own| fits(&pattern.to_lowercase(), &own.to_lowercase())),
    })
}

/// `*` stands for any text.
fn fits(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |s, part| Some(s.split_once(part)?.1)))
        .is_some()
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = [("hosts", &self.hosts), ("GPUs", &self.gpus), ("users", &self.users)];
        let named = lists.iter().filter(|(_, names)| !names.is_empty());
        let scope = Vec::from_iter(named.map(|(noun, all)| format!("{noun} {}", all.join(", "))));
        let scope = if scope.is_empty() { "every GPU".to_owned() } else { scope.join("; ") };
        let names = |all: &Vec<Class>| Vec::from_iter(all.iter().map(|class| class.name()));
        let demands = [
            self.classes.as_ref().map(|all| format!("only {}", names(all).join(" or "))),
            self.max_tensor_flops.map(|most| format!("at most {most:e} tensor FLOPs")),
            self.max_idle_s.map(|most| format!("allocated but idle for at most {}", length(most))),
            self.min_coverage.map(|least| format!("coverage of at least {}", percent(least))),
        ];
        let demands = Vec::from_iter(demands.into_iter().flatten()).join("; ");
        write!(f, "{} ({scope}): {demands}.", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name) in [("*", ""), ("gpu-*", "gpu-7"), ("a*b*c", "abbc"), ("*.eu", "x.eu")]
        {
            assert!(fits(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [("gpu-1", "gpu-10"), ("a*a", "a"), ("a*b*c", "ac")] {
            assert!(!fits(pattern, name), "{pattern} {name}");
        }
    }
}
