//! The calls that are exported only so that a program links.

use crate::c::{Text, export_plain, status};
use crate::errors::unsupported;
use crate::wire::Status;
use crate::{blas, dnn, runtime};

export_plain! {
    /// The build gives every other call of CUDA's a body that comes here.
    fn gpuwarden_unsupported(name: Text) -> Status {
        let name = name.get().unwrap_or_default().to_string_lossy();
        let outcome = Err(unsupported(&name));
        match name {
            name if name.starts_with("cublas") => blas::finish(outcome),
            name if name.starts_with("cudnn") => dnn::finish(outcome),
            name if name.starts_with("cuda") => runtime::finish(outcome),
            _ => status(outcome),
        }
    }
}
