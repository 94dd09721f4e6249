//! Detects a log's format and streams its samples.
