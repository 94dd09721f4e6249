//! Our CSV: the columns of the Parquet format, with empty cells for missing readings.

use std::fmt::{Display, Write as _};
use std::fs::File;
use std::io;

use crate::{Gpu, Sample, Signal, format_time, layout};

pub(super) struct CsvTable {
    out: csv::Writer<File>,
    cell: String,
}

impl CsvTable {
    pub(super) fn new(file: File) -> io::Result<Self> {
        let mut out = csv::Writer::from_writer(file);
        let identity = [
            layout::TIMESTAMP,
            layout::GPU_INDEX,
            layout::GPU_UUID,
            layout::GPU_NAME,
            layout::HOST,
            layout::MIG_INSTANCE,
        ];
        out.write_record(identity.into_iter().chain(Signal::ALL.iter().map(|s| s.name())))?;
        Ok(Self { out, cell: String::new() })
    }

    pub(super) fn push(&mut self, gpu: &Gpu, sample: &Sample) -> io::Result<()> {
        self.out.write_field(format_time(sample.time_ns))?;
        self.number(gpu.index)?;
        for text in [&gpu.uuid, &gpu.name, &gpu.host] {
            self.text(text.as_deref().unwrap_or_default())?;
        }
        self.number(gpu.mig_instance)?;
        for &signal in Signal::ALL {
            self.number(sample.get(signal))?;
        }
        Ok(self.out.write_record(None::<&[u8]>)?)
    }

    pub(super) fn finish(self) -> io::Result<File> {
        self.out.into_inner().map_err(csv::IntoInnerError::into_error)
    }

    fn number(&mut self, value: Option<impl Display>) -> io::Result<()> {
        self.cell.clear();
        if let Some(value) = value {
            write!(self.cell, "{value}").map_err(io::Error::other)?;
        }
        Ok(self.out.write_field(&self.cell)?)
    }

    /// An apostrophe keeps a spreadsheet from running the text as a formula. The reader drops it.
    fn text(&mut self, text: &str) -> io::Result<()> {
        if text.starts_with(['=', '+', '-', '@', '\t', '\r', '\'']) {
            Ok(self.out.write_field(format!("'{text}"))?)
        } else {
            Ok(self.out.write_field(text)?)
        }
    }
}
