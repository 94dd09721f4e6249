//! What the webhook shows to the API server and to the agents.

use std::path::PathBuf;

/// How to trust a server, and be trusted by it.
pub struct Credentials {
    /// The authority behind its certificate, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// A bearer token. It is read for each request, since Kubernetes renews it.
    pub token_file: Option<PathBuf>,
}
