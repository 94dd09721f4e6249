//! What a model is fitted on.

use crate::burst::BurstExample;
use crate::class::Class;
use crate::features::Features;

/// What a model sees of one window of work. [`observe`](crate::observe) makes them.
#[derive(Clone, Debug)]
pub struct Observation(pub(crate) Features);

/// A labelled run.
#[derive(Clone, Copy, Debug)]
pub struct Example<'a> {
    /// What ran. Idle and video are told by rule, so their examples are not used.
    pub class: Class,
    /// Runs of one family are alike, and are held out together.
    pub family: &'a str,
    /// The card's product name.
    pub card: Option<&'a str>,
    /// Its windows.
    pub observations: &'a [Observation],
    /// Its counter bursts.
    pub bursts: &'a [BurstExample],
}
