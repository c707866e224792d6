//! Downloads. Proxies come from `HTTPS_PROXY` and its relatives, and certificates from the system or `SSL_CERT_FILE`.

use std::{
    env,
    fs::File,
    io::{self, Read, Seek},
    time::Duration,
};

use anyhow::{Context, Result};
use backon::{BlockingRetryable, ExponentialBuilder};
use espalier_io::progress::Progress;
use flate2::read::MultiGzDecoder;
use log::warn;
use ureq::{
    Agent, Body,
    tls::{RootCerts, TlsConfig},
};

const RETRIES: usize = 3;
/// How long a server may stay silent.
const PATIENCE: Duration = Duration::from_secs(30);

/// A setting from the environment, where an empty one counts as none.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn agent() -> Agent {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let config = Agent::config_builder().tls_config(tls).http_status_as_error(false);
    config.timeout_connect(Some(PATIENCE)).timeout_per_read(Some(PATIENCE)).build().into()
}

pub(crate) fn copy_with_progress(body: Body, out: &mut File) -> Result<()> {
    let progress = Progress::new("byte", body.content_length().map(|bytes| bytes as usize));
    let mut body = body.into_reader();
    while let copied @ 1.. = io::copy(&mut body.by_ref().take(1 << 16), out)? {
        progress.advance(copied as usize);
    }
    Ok(())
}

/// Fills `out` and rewinds it, or gives `false` if the server has no such file.
pub fn download_gzip(url: &str, out: &mut File) -> Result<bool> {
    let attempt = || {
        let response = agent().get(url).call()?;
        match response.status().as_u16() {
            200 => {}
            404 => return Ok(false),
            status => return Err(ureq::Error::StatusCode(status).into()),
        }
        out.set_len(0)?;
        out.rewind()?;
        copy_with_progress(response.into_body(), out)?;
        // Where the server names no length, only the checksum tells that the transfer was cut.
        out.rewind()?;
        io::copy(&mut MultiGzDecoder::new(&*out), &mut io::sink()).context("the archive is not whole")?;
        out.rewind()?;
        Ok(true)
    };
    let may_pass =
        |error: &anyhow::Error| !matches!(error.downcast_ref(), Some(ureq::Error::StatusCode(400..=407 | 409..=428)));
    let waits = ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(RETRIES);
    attempt.retry(waits).when(may_pass).notify(|error, _| warn!("{error:#}. Trying again.")).call()
}
