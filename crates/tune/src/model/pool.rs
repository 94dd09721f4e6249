//! What other cards' sweeps teach a model: where the roofline goes wrong.
//!
//! Each card gets a roofline of its own, and its counters become shares of its own peaks. In those
//! terms the roofline's errors are much alike from card to card.

use super::correction::Miss;
use super::inputs::Input;
use super::{Design, Model};
use crate::error::Result;
use crate::sweep::Sweep;

/// Sweeps of other cards, ready to be learnt from.
#[derive(Clone, Debug, Default)]
pub struct Pool(Vec<OtherCard>);

#[derive(Clone, Debug)]
struct OtherCard {
    model: Model,
    misses: Vec<Miss>,
}

impl Pool {
    /// Adds a card. Its counters need not have the names of any other's.
    pub fn add(&mut self, sweep: &Sweep, design: Design) -> Result<()> {
        let kernels = Vec::from_iter(&sweep.kernels);
        let model = Model::analytical(sweep, &kernels, design)?;
        self.0.push(OtherCard { misses: model.misses(sweep, &kernels), model });
        Ok(())
    }

    /// Every card's rows, with `own`'s inputs in place of theirs. An input that a card lacks is
    /// given its median.
    pub(super) fn misses_for(&self, own: &Model) -> Vec<Miss> {
        let translate = |OtherCard { model, misses }: &OtherCard| {
            let source = |(place, input): (usize, &Input)| match own.roofline.traffic() {
                Some((traffic, full)) if traffic == place => {
                    model.roofline.traffic().map(|(theirs, their_full)| (theirs, full / their_full))
                }
                _ => model.inputs.iter().position(|other| other.is_like(input)).map(|at| (at, 1.0)),
            };
            let sources = Vec::from_iter(own.inputs.iter().enumerate().map(source));
            Vec::from_iter(misses.iter().map(|miss| {
                let inputs = sources.iter().zip(&own.inputs).map(|(source, input)| {
                    source.map_or(input.typical(), |(at, scale)| scale * miss.row[at])
                });
                let derived = miss.row[model.inputs.len()..].iter().copied();
                Miss { row: inputs.chain(derived).collect(), ..*miss }
            }))
        };
        self.0.iter().flat_map(translate).collect()
    }
}
