//! Running verdicts on a feed, and the bursts that settle them.

mod board;
mod card;
mod curiosity;

pub(crate) use board::Board;
pub(crate) use card::Card;
