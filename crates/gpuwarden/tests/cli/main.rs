//! The real binary, run as a user would, against fake NVIDIA libraries.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a helper that fails should fail its test")]

mod audit;
mod classify;
mod convert;
mod demo;
mod diagnosis;
mod doctor;
mod fine_bursts;
mod fleet;
mod inspect;
mod lab_corpus;
mod lab_model;
mod live_bursts;
mod manual;
mod record;
mod remote;
mod sharing;
mod site_models;
mod study;
mod support;
mod top;
mod tune;
mod tune_live;
mod tune_profiles;
