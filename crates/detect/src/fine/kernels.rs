//! Cuts a fine burst's rows into kernels, at the ticks of the launch counter.
//!
//! A row with a launch can hold the last kernel's tail as well as the new one's head. Its counts are
//! split by what the rows on either side show of each.

/// Other kernels move the tensor counter too, by about a fifth of their FMA count.
const MIN_TENSOR_PER_FMA: f64 = 0.45;
/// What one tile of a 16-bit GEMM takes at least: 64 × 64 × 64.
const MIN_TENSOR_CYCLES: f64 = 512.0;
/// Of the tensor cycles that a split leaves in doubt, it can give this share to the wrong kernel.
const MAX_STRAY_SHARE: f64 = 0.3;
/// An SM issues four FMA instructions a cycle, at about 1.75 GHz. A GEMM without tensor cores reaches
/// this share of that on the SMs that it fills, and a kernel that streams memory does not.
const SM_FMA_PER_US: f64 = 7000.0;
const MIN_FP32_SHARE: f64 = 0.3;
/// Each of its blocks also does at least a tile of 32 × 32 × 128, where an activation's does a few hundred.
const MIN_FMA_PER_BLOCK: f64 = 4096.0;
const SMS: f64 = 128.0;
/// The block counter moves in steps of this.
pub(super) const BLOCK_STEP: f64 = 32.0;
/// What bounds the time and memory that one burst can take.
pub(super) const MAX_KERNELS: usize = 50_000;

/// The three counters of work.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    pub(crate) tensor_cycles: f64,
    pub(crate) fma_inst: f64,
    pub(crate) blocks: f64,
}

/// One row of a fine burst.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Row {
    /// From the burst's start.
    pub(crate) start_us: f64,
    pub(crate) length_us: f64,
    pub(crate) launches: usize,
    pub(crate) counts: Counts,
}

/// One launch, and the work that followed it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Kernel {
    /// From the burst's start.
    pub(crate) start_us: f64,
    /// For how long the card was quiet before it.
    pub(crate) wait_us: f64,
    /// Until its counters last moved.
    pub(crate) duration_us: f64,
    pub(crate) counts: Counts,
    /// How much of its counts may be its neighbours', or theirs its own.
    pub(crate) error: Counts,
    /// The length of the row that it was launched in.
    pub(crate) interval_us: f64,
    /// Whether that row held other launches too.
    pub(crate) is_crowded: bool,
}

/// Which units multiply a GEMM's matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Tensor,
    Fp32,
}

impl Counts {
    pub(super) fn map(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            tensor_cycles: join(self.tensor_cycles, other.tensor_cycles),
            fma_inst: join(self.fma_inst, other.fma_inst),
            blocks: join(self.blocks, other.blocks),
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        *self = self.map(other, |a, b| a + b);
    }

    pub(super) fn scaled(self, factor: f64) -> Self {
        self.map(self, |count, _| count * factor)
    }

    pub(super) fn is_zero(self) -> bool {
        self == Self::default()
    }
}

impl Row {
    fn rate(&self) -> Counts {
        self.counts.scaled(self.length_us.recip())
    }
}

impl Kernel {
    /// `None` unless it is a GEMM, which here includes convolutions and fused attention.
    pub(crate) fn unit(&self) -> Option<Unit> {
        let Counts { tensor_cycles, fma_inst, blocks } = self.counts;
        let sms = (blocks + BLOCK_STEP / 2.0).min(SMS);
        let stray = MAX_STRAY_SHARE * self.error.tensor_cycles;
        if tensor_cycles >= MIN_TENSOR_CYCLES.max(MIN_TENSOR_PER_FMA * fma_inst).max(stray) {
            return Some(Unit::Tensor);
        }
        let least = (MIN_FP32_SHARE * SM_FMA_PER_US * sms * self.duration_us)
            .max(MIN_FMA_PER_BLOCK * blocks);
        (fma_inst > least).then_some(Unit::Fp32)
    }

    /// A GEMM's size, in the counts of its unit.
    pub(crate) fn size(&self) -> Option<f64> {
        self.unit().map(|unit| match unit {
            Unit::Tensor => self.counts.tensor_cycles,
            Unit::Fp32 => self.counts.fma_inst,
        })
    }

    pub(crate) fn end_us(&self) -> f64 {
        self.start_us + self.duration_us
    }
}

/// The unit that most of the GEMMs' time is spent on. Beside GEMMs on tensor cores, most kernels
/// that keep the FP32 units busy are norms and depthwise convolutions.
pub(super) fn main_unit(kernels: &[Kernel]) -> Unit {
    let time_us = |unit| {
        kernels.iter().filter(|k| k.unit() == Some(unit)).map(|k| k.duration_us).sum::<f64>()
    };
    if 3.0 * time_us(Unit::Tensor) > time_us(Unit::Fp32) { Unit::Tensor } else { Unit::Fp32 }
}

/// The kernels that both began and ended within the rows.
pub(crate) fn recover(rows: &[Row]) -> Vec<Kernel> {
    let mut kernels: Vec<Kernel> = Vec::new();
    for (at, row) in rows.iter().enumerate() {
        let end_us = row.start_us + row.length_us;
        if row.launches == 0 {
            if let Some(last) = kernels.last_mut().filter(|_| !row.counts.is_zero()) {
                last.counts.add(row.counts);
                last.duration_us = end_us - last.start_us;
            }
            continue;
        }
        if kernels.len() + row.launches > MAX_KERNELS {
            break;
        }
        let Split { tail, head, inner, error } = Split::of(rows, at);
        let step_us = row.length_us / row.launches as f64;
        if let Some(last) = kernels.last_mut() {
            last.counts.add(tail);
            last.error.add(error);
            if !tail.is_zero() {
                last.duration_us = row.start_us + step_us / 2.0 - last.start_us;
            }
        }
        for number in 0..row.launches {
            let is_last = number + 1 == row.launches;
            let mut counts = inner.scaled((row.launches as f64).recip());
            counts.add(head.scaled(f64::from(is_last)));
            let start_us = row.start_us + (number as f64 + 0.5) * step_us;
            kernels.push(Kernel {
                start_us,
                wait_us: kernels.last().map_or(0.0, |last| (start_us - last.end_us()).max(0.0)),
                duration_us: step_us / if is_last { 2.0 } else { 1.0 },
                counts,
                error: if row.launches > 1 { row.counts } else { error },
                interval_us: row.length_us,
                is_crowded: row.launches > 1,
            });
        }
    }
    kernels.pop();
    kernels
}

/// Whose the counts of a row with a launch are.
struct Split {
    /// The kernel's that was running when the row began.
    tail: Counts,
    /// The kernel's that was running when it ended.
    head: Counts,
    /// What neither could have done in the time, which the row's launches share.
    inner: Counts,
    /// How far `tail` and `head` may be out.
    error: Counts,
}

impl Split {
    fn of(rows: &[Row], at: usize) -> Self {
        let row = &rows[at];
        let before = Side::of(rows[..at].iter().rev());
        // A kernel that ends before the next row does shows only in its own.
        let mut after = match rows.get(at + 1).filter(|next| next.launches == 0) {
            Some(_) => Side::of(rows[at + 1..].iter()),
            None => Side { rate: row.rate(), claim: row.rate().scaled(0.5) },
        };
        // A kernel starts its first blocks at once, even if it then starts no more.
        after.claim.blocks = after.claim.blocks.max(row.rate().blocks);
        let most = |side: &Side| side.rate.scaled(row.length_us);
        let share = before.claim.map(after.claim, |a, b| if a > 0.0 { a / (a + b) } else { 0.0 });
        let tail = row.counts.map(share, |count, share| count * share).map(most(&before), f64::min);
        let rest = row.counts.map(tail, |count, tail| count - tail);
        let head = rest.map(most(&after), f64::min);
        let error = row.counts.map(most(&before), f64::min);
        Self { tail, head, inner: rest.map(head, |rest, head| rest - head), error }
    }
}

/// What the rows on one side of a launch show of the kernel there.
struct Side {
    /// Its full rate.
    rate: Counts,
    /// Its rate in the nearest row, less if it had already slowed or had yet to speed up there. Such
    /// a kernel cannot reach into the launch's row.
    claim: Counts,
}

impl Side {
    fn of<'a>(mut rows: impl Iterator<Item = &'a Row>) -> Self {
        let nearest = rows.next();
        let further =
            rows.next().filter(|row| row.launches == 0 && nearest.is_some_and(|n| n.launches == 0));
        let [near, far] = [nearest, further].map(|row| row.map(Row::rate).unwrap_or_default());
        let rate = near.map(far, f64::max);
        let claim = near
            .map(rate, |near, full| if near > 0.0 { near * (near / full).powi(8) } else { 0.0 });
        Self { rate: rate.scaled(1.25), claim }
    }
}

/// The rows that a longer interval would have given.
pub(super) fn resampled(rows: &[Row], interval_us: f64) -> Vec<Row> {
    let mut coarse: Vec<Row> = Vec::new();
    for row in rows {
        match coarse.last_mut().filter(|last| last.length_us + row.length_us / 2.0 < interval_us) {
            Some(last) => {
                last.length_us += row.length_us;
                last.launches += row.launches;
                last.counts.add(row.counts);
            }
            None => coarse.push(*row),
        }
    }
    coarse
}
