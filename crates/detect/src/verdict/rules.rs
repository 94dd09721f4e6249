//! What is decided about a window without the model, and what the model may not claim of it.
//!
//! [`by_rule`] names video and a desktop's noise. The model judges the rest, but counts for little
//! where the work [`is_faint`] or [`is_brief`], and cannot say ML where [`Rendering`] fits too.

use gpuwarden_trace::Signal;

use crate::class::{Class, Probabilities, Verdict};
use crate::features::{Feature, Features, Group};
use crate::windows::Window;

/// Work with a lower mean utilisation is too light to show its kind.
const FAINT_PCT: f32 = 12.0;
/// A desktop's noise stays under this mean utilisation, this peak, and this share of full power.
const NOISE_MAX_MEAN_PCT: f32 = 4.0;
const NOISE_MAX_PEAK_PCT: f32 = 15.0;
const NOISE_MAX_POWER_PCT: f32 = 45.0;
/// It lets the card fall back to rest within this time. A program that draws every frame does not.
const AWAKE_MIN_S: f64 = 10.0;
/// Video keeps a codec at least this busy, and leaves utilisation under this.
const VIDEO_MIN_CODEC_PCT: f32 = 5.0;
const VIDEO_MAX_LOAD_PCT: f32 = 35.0;
/// A stalled GPU's utilisation is at least this: a kernel that only waits keeps it full.
const STALL_MIN_LOAD_PCT: f64 = 90.0;
/// A stalled GPU's memory activity is at most this.
pub(crate) const STALL_MAX_BANDWIDTH_PCT: f64 = 1.0;
/// A stalled GPU draws at most this share of its power. Real work that stays out of memory, such as
/// hashing, draws over half, and an idle card with its clocks up about a fifth.
const STALL_MAX_POWER_SHARE: f64 = 0.35;
/// Any more tensor activity than this is work.
const MAX_IDLE_TENSOR_PCT: f32 = 0.5;
/// Readings that fit rendering as well leave ML no likelier than it is on any busy card.
const MAX_ML_IF_RENDERING_FITS: f64 = 2.0 / 3.0;

/// Why a window could be a game, a viewport or a stream of frames.
///
/// Such work can have any utilisation, power and memory that ML has, and the model was fitted on
/// almost none of it. So no level of a basic signal rules it out: only where it would run does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rendering {
    GraphicsProcess,
    Display,
    /// Nothing shows that the card is a data centre's.
    UnknownCard,
    /// A card without a display sends its frames through the encoder.
    Encoder,
}

impl Rendering {
    /// `None` if it is ruled out, or if tensor activity gives the model more to go on.
    pub(crate) fn fits(window: &Window, features: &Features) -> Option<Self> {
        if uses_tensor_cores(features) {
            return None;
        }
        match (window.graphics, window.capacity.headless) {
            (Some(graphics), _) => graphics.then_some(Self::GraphicsProcess),
            (None, Some(false)) => Some(Self::Display),
            (None, None) => Some(Self::UnknownCard),
            (None, Some(true)) => is_in_use(window, Signal::EncoderUtil).then_some(Self::Encoder),
        }
    }
}

/// Gives rendering any probability that ML has above [`MAX_ML_IF_RENDERING_FITS`].
pub(crate) fn share_with_rendering(mut probabilities: Probabilities) -> Probabilities {
    let kept = MAX_ML_IF_RENDERING_FITS / probabilities.of(Verdict::Ml);
    probabilities.blend(&Probabilities::certain(Class::Rendering), (1.0 - kept).max(0.0));
    probabilities
}

/// Tensor work is telling however little of it there is.
pub(crate) fn is_faint(features: &Features) -> bool {
    let load = features.get(Feature::Utilisation).or(features.get(Feature::SmActive));
    load.is_some_and(|load| load < FAINT_PCT) && !uses_tensor_cores(features)
}

/// A reading or two of basic signals is a level, and says nothing of a rhythm.
pub(crate) fn is_brief(features: &Features) -> bool {
    !features.has(Group::Tensor) && features.get(Feature::UtilisationSpread).is_none()
}

/// Whether a GPU shows full utilisation and does nothing, as under a hung collective. `level` gives
/// a reading or a mean, and `full_w` is the higher of the card's rating and its power limit.
/// `None` if a signal is missing that it takes to tell.
#[inline]
pub fn is_stalled(level: impl Fn(Signal) -> Option<f64>, full_w: Option<f64>) -> Option<bool> {
    if level(Signal::GpuUtilization)? < STALL_MIN_LOAD_PCT {
        return Some(false);
    }
    let bandwidth_pct = level(Signal::DramActive).or_else(|| level(Signal::MemUtilization))?;
    Some(
        level(Signal::PowerDraw).or_else(|| level(Signal::PowerInstant))?
            <= STALL_MAX_POWER_SHARE * full_w?
            && bandwidth_pct <= STALL_MAX_BANDWIDTH_PCT
            && level(Signal::TensorActive).is_none_or(|pct| pct <= MAX_IDLE_TENSOR_PCT.into()),
    )
}

pub(crate) fn window_is_stalled(window: &Window) -> bool {
    let full_w = window.capacity.full_w().map(f64::from);
    is_stalled(|signal| window.mean(signal).map(f64::from), full_w) == Some(true)
}

/// The classes that need no model.
pub(crate) fn by_rule(window: &Window, features: &Features) -> Option<Class> {
    let load = features.get(Feature::Utilisation).filter(|_| !uses_tensor_cores(features))?;
    let is_coding =
        is_in_use(window, Signal::EncoderUtil) || is_in_use(window, Signal::DecoderUtil);
    if load < VIDEO_MAX_LOAD_PCT && is_coding {
        return Some(Class::Video);
    }
    let never_high =
        window.values(Signal::GpuUtilization).iter().all(|&pct| pct < NOISE_MAX_PEAK_PCT);
    let cool = features.get(Feature::Power).is_none_or(|pct| pct < NOISE_MAX_POWER_PCT);
    let is_light = load < NOISE_MAX_MEAN_PCT && never_high && cool;
    let is_long = window.continues || window.span.is_some_and(|span| span.seconds() >= AWAKE_MIN_S);
    let is_program = window.is_kept_awake && is_long;
    (is_light && !is_program && !window.capacity.is_headless()).then_some(Class::Idle)
}

fn uses_tensor_cores(features: &Features) -> bool {
    features.get(Feature::Tensor).is_some_and(|tensor| tensor > MAX_IDLE_TENSOR_PCT)
}

fn is_in_use(window: &Window, codec: Signal) -> bool {
    window.mean(codec).is_some_and(|pct| pct >= VIDEO_MIN_CODEC_PCT)
}
