//! Inputs whose reduction is known without running it, and is exact in any order.
//!
//! Any element of any input, or of the result, follows in constant time from a seed and its index.
//! At each index the ranks take *seats*, rotated at random, and a seat decides a rank's part:
//!
//! - **Sums** are the gaps between random posts, so the total is the last post less the first.
//!   For floats the posts rise within the whole numbers that the type holds exactly.
//! - **Products** have three factors that are not 1. For floats, two are powers of two.
//! - **Maxima and minima** put the first seat in the winning half of the range, and the rest in
//!   the other.
//! - **Float averages** have two equal powers of two and otherwise zeros, as 1/n is inexact.
//!
//! `kernels.cu` does the same on the GPU, function for function.

use std::ops::Range;

use super::format::{Format, reciprocal, to_f64};
use crate::collective::{Source, Span};
use crate::{DataType, Op};

/// The inputs of all ranks for one operation.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Dataset {
    pub seed: u64,
    pub datatype: DataType,
    /// None if the inputs are only copied.
    pub op: Option<Op>,
    pub ranks: usize,
}

/// The values of one span. Mirrored in `kernels.cu`, which is passed it as it is.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub(crate) struct Sequence {
    seed: u64,
    start: u64,
    ranks: u64,
    /// The rank whose input this is, or [`REDUCTION`].
    rank: u64,
    /// Seats with a share in a bounded sum, and the most by which their posts lie apart.
    sharers: u64,
    spacing: u64,
    /// The rounded 1/n of a float average is `scale` × 2^`scale_exponent`.
    scale: u64,
    scale_exponent: i32,
    recipe: Recipe,
    /// 1 if this input is to be multiplied by -1 before it is summed.
    negated: u32,
    /// How far the bits of a right element may lie from those expected.
    tolerance: u32,
    format: Format,
}

const REDUCTION: u64 = u64::MAX;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Debug, Clone, Copy)]
#[repr(u32)]
enum Recipe {
    Blank,
    Noise,
    IntegerSum,
    IntegerAverage,
    IntegerProduct,
    FloatSum,
    FloatAverage,
    FloatProduct,
    Max,
    Min,
}

/// What `rank` multiplies its input by for `mulsum`: -1, which every type can undo, or 1.
pub(crate) fn mulsum_scalar(datatype: DataType, rank: usize) -> u64 {
    let format = Format::of(datatype);
    if rank.is_multiple_of(2) { format.negate(format.one()) } else { format.one() }
}

impl Dataset {
    pub(crate) fn sequence(self, span: Span) -> Sequence {
        let format = Format::of(self.datatype);
        let recipe = match (self.op, format.is_float()) {
            _ if span.source == Source::Blank => Recipe::Blank,
            (None, _) => Recipe::Noise,
            (Some(Op::Sum | Op::Mulsum), false) => Recipe::IntegerSum,
            (Some(Op::Sum | Op::Mulsum), true) => Recipe::FloatSum,
            (Some(Op::Avg), false) => Recipe::IntegerAverage,
            (Some(Op::Avg), true) => Recipe::FloatAverage,
            (Some(Op::Prod), false) => Recipe::IntegerProduct,
            (Some(Op::Prod), true) => Recipe::FloatProduct,
            (Some(Op::Max), _) => Recipe::Max,
            (Some(Op::Min), _) => Recipe::Min,
        };
        let (rank, negated) = match span.source {
            Source::Input(rank) => {
                let scalar = mulsum_scalar(self.datatype, rank);
                (rank as u64, self.op == Some(Op::Mulsum) && scalar != format.one())
            }
            Source::Blank | Source::Reduction => (REDUCTION, false),
        };
        let limit = if format.is_float() { format.exact_limit() } else { format.top_bit() - 1 };
        let sharers = limit.min(self.ranks as u64);
        let (scale, scale_exponent) = self.average_scale();
        // Hardware that sums first and divides afterwards rounds differently.
        let inexact = matches!(recipe, Recipe::FloatAverage)
            && rank == REDUCTION
            && !self.ranks.is_power_of_two();
        Sequence {
            seed: mix(self.seed),
            start: span.start as u64,
            ranks: self.ranks as u64,
            rank,
            sharers,
            spacing: limit / sharers,
            scale,
            scale_exponent,
            recipe,
            negated: negated.into(),
            tolerance: if inexact { 2 } else { 0 },
            format,
        }
    }

    fn average_scale(self) -> (u64, i32) {
        // Enough to make the last bit of any type's 1/n a whole number.
        let shift = 53 + self.ranks.ilog2() as i32;
        let rounded = to_f64(self.datatype, reciprocal(self.datatype, self.ranks));
        ((rounded * 2f64.powi(shift)) as u64, -shift)
    }
}

impl Sequence {
    /// The bits of the element at `offset`.
    #[inline(always)]
    pub(crate) fn at(&self, offset: usize) -> u64 {
        let index = self.start + offset as u64;
        let dice = Dice(mix(self.seed.wrapping_add(index.wrapping_mul(GOLDEN_RATIO))));
        let bits = self.value(dice, self.seats(dice)) & self.format.mask();
        if self.negated == 1 { self.format.negate(bits) } else { bits }
    }

    /// Whether `bits` will do for the element at `offset`.
    #[inline(always)]
    pub(crate) fn accepts(&self, offset: usize, bits: u64) -> bool {
        self.at(offset).abs_diff(bits) <= self.tolerance.into()
    }

    /// The seats whose values are combined: one for an input, and all for the reduction.
    #[inline(always)]
    fn seats(&self, dice: Dice) -> Range<u64> {
        if self.rank == REDUCTION {
            return 0..self.ranks;
        }
        let seat = self.rank + below(dice.0, self.ranks);
        let seat = seat.min(seat.wrapping_sub(self.ranks));
        seat..seat + 1
    }

    #[inline(always)]
    fn value(&self, dice: Dice, seats: Range<u64>) -> u64 {
        match self.recipe {
            Recipe::Blank => 0,
            Recipe::Noise => dice.roll(self.rank),
            Recipe::IntegerSum => dice.roll(seats.end).wrapping_sub(dice.roll(seats.start)),
            Recipe::IntegerAverage if self.rank == REDUCTION => {
                self.share(dice, seats) / self.ranks
            }
            Recipe::IntegerAverage => self.share(dice, seats),
            Recipe::IntegerProduct => {
                factors(seats).map(|seat| dice.roll(seat) | 1).fold(1, u64::wrapping_mul)
            }
            Recipe::FloatSum => {
                self.format.float(dice.negative(), self.share(dice, seats), dice.exponent() - 2)
            }
            Recipe::FloatAverage => self.float_average(dice, seats),
            Recipe::FloatProduct => self.float_product(dice, seats),
            Recipe::Max | Recipe::Min => self.extreme(dice, seats.start),
        }
    }

    /// The part of a bounded sum that falls to `seats`.
    #[inline(always)]
    fn share(&self, dice: Dice, seats: Range<u64>) -> u64 {
        let post = |seat: u64| {
            let n = seat.min(self.sharers);
            (n * self.spacing).saturating_sub(below(dice.roll(n), self.spacing))
        };
        post(seats.end) - post(seats.start)
    }

    fn float_product(&self, dice: Dice, seats: Range<u64>) -> u64 {
        let (mut negative, mut whole, mut exponent) = (false, 1, 0);
        for seat in factors(seats) {
            let roll = dice.roll(seat);
            negative ^= roll & 1 == 1;
            match seat {
                0 => whole = 1 + below(roll, self.format.exact_limit()),
                _ => exponent += (roll & 2) as i32 - 1,
            }
        }
        self.format.float(negative, whole, exponent)
    }

    fn float_average(&self, dice: Dice, seats: Range<u64>) -> u64 {
        let mut whole = seats.end.min(2) - seats.start.min(2);
        // Large enough that the result is normal even when 1/n is not.
        let mut exponent = 4 + dice.exponent();
        if self.rank == REDUCTION {
            whole *= self.scale;
            exponent += self.scale_exponent;
        }
        self.format.float(dice.negative(), whole, exponent)
    }

    fn extreme(&self, dice: Dice, seat: u64) -> u64 {
        let (format, roll) = (self.format, dice.roll(seat));
        let high = (seat == 0) == matches!(self.recipe, Recipe::Max);
        if format.is_float() {
            format.float(!high, 1 + below(roll, format.exact_limit()), 0)
        } else if high == (format.signed == 1) {
            roll & !format.top_bit()
        } else {
            roll | format.top_bit()
        }
    }
}

/// Those of `seats` whose factor in a product is not 1.
fn factors(seats: Range<u64>) -> Range<u64> {
    seats.start..seats.end.min(3)
}

/// The randomness of one index, alike on all ranks.
#[derive(Clone, Copy)]
struct Dice(u64);

impl Dice {
    #[inline]
    fn roll(self, n: u64) -> u64 {
        mix(self.0.wrapping_add(n.wrapping_add(1).wrapping_mul(GOLDEN_RATIO)))
    }

    fn negative(self) -> bool {
        self.0 & 1 == 1
    }

    /// From 0 to 3.
    fn exponent(self) -> i32 {
        ((self.0 >> 1) & 3) as i32
    }
}

/// SplitMix64's finaliser.
#[inline]
fn mix(x: u64) -> u64 {
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// Maps random bits to a number below `limit`.
#[inline]
fn below(random: u64, limit: u64) -> u64 {
    ((u128::from(random) * u128::from(limit)) >> 64) as u64
}
