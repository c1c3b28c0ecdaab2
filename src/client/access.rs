//! What it takes to be let in by a server and to trust it: a key, further headers and a certificate authority.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls_platform_verifier::Verifier;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use ureq_proto::http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::util::{Error, Result, http, text};

/// A bundle of all public authorities takes about 200 KiB.
const CA_FILE_LIMIT_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct ServerAccess {
    /// This is sent as a bearer token, unless `headers` has an `Authorization`.
    pub api_key: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// A PEM file of authorities, which are trusted besides the system's.
    pub ca_file: Option<PathBuf>,
}

impl ServerAccess {
    /// Fails if a header cannot be sent, or the `ca_file` cannot be used.
    pub fn check(&self) -> Result<()> {
        self.header_map()?;
        self.own_authorities()?;
        Ok(())
    }

    /// Returns the headers for every request, each without the white space around its value.
    pub(super) fn header_map(&self) -> Result<HeaderMap> {
        let mut map = HeaderMap::new();
        if let Some(key) = &self.api_key {
            map.insert(header::AUTHORIZATION, header_value("the key", &format!("Bearer {}", key.trim()))?);
        }
        for (name, value) in &self.headers {
            let Ok(valid_name) = HeaderName::try_from(name) else {
                return Err(Error::invalid(format!("`{name}` is not the name of a header")));
            };
            map.insert(valid_name, header_value(&format!("the header `{name}`"), value.trim())?);
        }
        Ok(map)
    }

    /// Returns a connector that checks certificates against the system's authorities and those of `ca_file`.
    pub(super) fn tls_connector(&self) -> Result<TlsConnector> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = match Verifier::new_with_extra_roots(self.own_authorities()?, provider.clone()) {
            Ok(verifier) => Arc::new(verifier),
            Err(cause) => {
                let help = "install the system's certificate authorities, or name the server's with ca-file=";
                return Err(Error::invalid(http::describe(&cause)).help(help));
            }
        };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|cause| Error::invalid(http::describe(&cause)))?;
        // rustls calls every verifier but its own dangerous. This one checks the chain, the dates and the name.
        let config = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
        Ok(TlsConnector::from(Arc::new(config)))
    }

    fn own_authorities(&self) -> Result<Vec<CertificateDer<'static>>> {
        let Some(path) = &self.ca_file else { return Ok(Vec::new()) };
        let help =
            "`ca-file` names the authority's certificate in PEM form, which starts with -----BEGIN CERTIFICATE-----";
        read_certificates(path).map_err(|error| error.help(help))
    }
}

/// The error names the value as `what`, and never repeats it, since it may be a secret.
fn header_value(what: &str, value: &str) -> Result<HeaderValue> {
    HeaderValue::from_str(value).map_err(|_| {
        Error::invalid(format!("{what} holds a line break or another control character, which HTTP cannot send"))
            .help("check the variable that it comes from")
    })
}

/// Reads the certificates of a PEM file, of which there must be at least one. Other sections are passed over.
fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let content = text::read(path, CA_FILE_LIMIT_BYTES)?;
    let mut certificates = Vec::new();
    for section in CertificateDer::pem_slice_iter(content.as_bytes()) {
        match section {
            // Adding it to a store is the way to have it parsed.
            Ok(certificate) if RootCertStore::empty().add(certificate.clone()).is_ok() => {
                certificates.push(certificate)
            }
            _ => {
                let number = certificates.len() + 1;
                return Err(Error::invalid(format!("certificate {number} of {} is damaged", path.display())));
            }
        }
    }
    if certificates.is_empty() {
        return Err(Error::invalid(format!("{} holds no certificate", path.display())));
    }
    Ok(certificates)
}
