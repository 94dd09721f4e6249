//! The model file: a line with the format's version, then zstd-compressed postcard.

use std::io::Read;

use sha2::{Digest, Sha256};

use super::{BurstModel, Familiar, Model, Stored};
use crate::burst::{BurstEnsemble, pipes};
use crate::features::Feature;
use crate::fine::FineModel;

const MAGIC: &str = "gpuwarden model ";
const FORMAT: u32 = 3;
/// This format has no part for fine bursts, and opens with the built-in one.
const FORMAT_WITHOUT_FINE: u32 = 2;
const MAX_BYTES: u64 = 64 << 20;
const SHIPPED: &[u8] = include_bytes!("../../shipped.model");

/// Why a model cannot be fitted, read or written.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ModelError(pub(super) String);

fn damaged(cause: impl std::fmt::Display) -> ModelError {
    refit(format!("the model is damaged ({cause})"))
}

fn refit(fault: impl std::fmt::Display) -> ModelError {
    ModelError(format!("{fault}. Fit it again with `gpuwarden lab train`."))
}

impl Model {
    /// The model that is built into this release.
    pub fn shipped() -> Result<Self, ModelError> {
        Self::from_bytes(SHIPPED)
    }

    /// Opens the contents of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        let rest = bytes.strip_prefix(MAGIC.as_bytes()).ok_or_else(|| {
            ModelError("not a gpuwarden model. Make one with `gpuwarden lab train`.".to_owned())
        })?;
        let mut parts = rest.splitn(2, |&byte| byte == b'\n');
        let has_fine = match parts
            .next()
            .and_then(|line| str::from_utf8(line).ok()?.parse::<u32>().ok())
        {
            Some(FORMAT) => true,
            Some(FORMAT_WITHOUT_FINE) => false,
            Some(newer) if newer > FORMAT => {
                return Err(ModelError(format!("model format {newer} needs a newer gpuwarden.")));
            }
            Some(older) => return Err(refit(format!("model format {older} is no longer read"))),
            None => return Err(damaged("it has no version")),
        };
        let decoder = zstd::Decoder::new(parts.next().unwrap_or_default()).map_err(damaged)?;
        let mut packed = Vec::new();
        decoder.take(MAX_BYTES).read_to_end(&mut packed).map_err(damaged)?;
        let ((stored, bursts), rest) = postcard::take_from_bytes(&packed).map_err(damaged)?;
        let (fine, rest) = match has_fine {
            true => postcard::take_from_bytes(rest).map_err(damaged)?,
            false => (Self::shipped()?.fine, rest),
        };
        let familiar = match rest {
            [] => Familiar::default(),
            site => postcard::from_bytes(site).map_err(damaged)?,
        };
        Self::checked(stored, bursts, fine, familiar, bytes)
    }

    /// The contents of this model's file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, ModelError> {
        pack(&self.stored, &self.bursts, &self.fine, &self.familiar)
    }

    pub(super) fn assembled(
        stored: Stored,
        bursts: BurstModel,
        fine: FineModel,
        familiar: Familiar,
    ) -> Result<Self, ModelError> {
        let bytes = pack(&stored, &bursts, &fine, &familiar)?;
        Self::checked(stored, bursts, fine, familiar, &bytes)
    }

    fn checked(
        stored: Stored,
        bursts: BurstModel,
        fine: FineModel,
        familiar: Familiar,
        bytes: &[u8],
    ) -> Result<Self, ModelError> {
        let find = |name: &String| {
            Feature::ALL.iter().copied().find(|feature| feature.name() == name).ok_or_else(|| {
                ModelError(format!("the model's feature {name:?} needs a newer gpuwarden."))
            })
        };
        let columns = stored.features.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        let forests = || stored.signal_sets.iter().map(|set| &set.forest);
        let is_valid = forests().all(|forest| forest.is_valid(columns.len()))
            && bursts.forest.iter().all(|forest| forest.is_valid(pipes::COLUMNS))
            && bursts.nets.iter().all(BurstEnsemble::is_valid)
            && fine.is_valid()
            && familiar.is_valid(columns.len());
        if !is_valid {
            return Err(damaged("a tree or net is malformed"));
        }
        if !forests().any(|forest| forest.tells_rows_apart(columns.len())) {
            return Err(refit("the model is empty: it has no forest that tells work apart"));
        }
        if bursts.nets.is_none() {
            return Err(refit("the model has no nets, so it could never find training"));
        }
        Ok(Self {
            stored,
            bursts,
            fine,
            familiar,
            columns,
            id: format!("sha256:{:x}", Sha256::digest(bytes)),
        })
    }
}

fn pack(
    stored: &Stored,
    bursts: &BurstModel,
    fine: &FineModel,
    familiar: &Familiar,
) -> Result<Vec<u8>, ModelError> {
    let write = || -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let mut encoder = zstd::Encoder::new(format!("{MAGIC}{FORMAT}\n").into_bytes(), 9)?;
        encoder.include_checksum(true)?;
        std::io::Write::write_all(&mut encoder, &postcard::to_stdvec(&(stored, bursts, fine))?)?;
        if !familiar.is_empty() {
            std::io::Write::write_all(&mut encoder, &postcard::to_stdvec(familiar)?)?;
        }
        Ok(encoder.finish()?)
    };
    write().map_err(|cause| ModelError(format!("cannot store the model: {cause}")))
}
