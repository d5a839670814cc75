//! The task that starts to use certificates that were renewed on disk.
//!
//! Connections that exist keep running, because a certificate is checked only in the handshake.

use std::sync::Arc;
use std::time::Duration;

use airside_core::{Failure, bail};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::TlsConfig;
use super::certificates::{CertificateFiles, Certificates};
use crate::address::Address;
use crate::platform::Platform;

const READ_PERIOD: Duration = Duration::from_secs(10);

/// Reads `files` periodically, and calls `install` whenever they differ from `current`.
pub(crate) async fn follow_renewals(
    platform: &dyn Platform,
    files: CertificateFiles,
    mut current: Arc<Certificates>,
    address: &Address,
    install: impl Fn(TlsConfig) -> Result<(), Failure>,
) {
    // The node has logged these when it checked its config.
    let mut logged = Vec::from_iter(current.date_warning());
    loop {
        sleep(READ_PERIOD).await;
        let renew = async {
            let read = read_without_blocking(platform, files.clone()).await?;
            if read != *current {
                // The files are rarely all replaced at the same moment.
                if let Some(problem) = read.problem_after(Duration::ZERO)
                    && current.problem_after(Duration::ZERO).is_none()
                {
                    bail!("peers would refuse the new certificate: {problem}");
                }
                install(TlsConfig::from_own_certificates(&read, address)?)?;
                current = Arc::new(read);
                tracing::info!("this node uses its renewed certificates");
            }
            Ok::<(), Failure>(())
        };
        let failure = renew.await.err();
        let failure = failure.map(|why| format!("this node keeps its present certificates: {why}"));
        let warnings: Vec<_> = failure.into_iter().chain(current.date_warning()).collect();
        for warning in warnings.iter().filter(|warning| !logged.contains(warning)) {
            tracing::warn!("{warning}");
        }
        logged = warnings;
    }
}

async fn read_without_blocking(
    platform: &dyn Platform,
    files: CertificateFiles,
) -> Result<Certificates, Failure> {
    let (done, read) = oneshot::channel();
    platform.run_blocking(Box::new(move || drop(done.send(files.read()))));
    Ok(read.await??)
}
