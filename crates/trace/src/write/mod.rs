//! Stores samples as Parquet or CSV.
