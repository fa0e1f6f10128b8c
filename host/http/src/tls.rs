//! Reads the files of `http.tls`. Messages name the setting and never its value, which may be a
//! key that was put where its path belongs.

use std::fs;
use std::path::Path;

use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::X509;
use reqwest::Certificate;
use weir_pipeline::config::Tls;

/// Whose certificates a client accepts.
#[derive(Clone)]
pub enum Trust {
    /// Only these certificates are trusted.
    Only(Vec<Certificate>),
    /// These certificates are trusted, and so are the system's.
    SystemAnd(Vec<Certificate>),
}

impl Trust {
    /// Trusts only the certificates in a PEM file. `setting` is what errors call the file.
    pub fn only(path: &Path, setting: &str) -> Result<Self, String> {
        for_client(&certificates(path, setting)?).map(Self::Only)
    }
}

/// The server's side, and what it trusts in its peers.
pub fn load(tls: &Tls) -> Result<(SslAcceptor, Trust), String> {
    let chain = certificates(&tls.cert, "`http.tls.cert`")?;
    // Without a passphrase, OpenSSL would ask the terminal for one.
    let key = PKey::private_key_from_pem_passphrase(&read(&tls.key, "`http.tls.key`")?, b"")
        .map_err(|_| "`http.tls.key` holds no unencrypted private key in PEM form")?;
    if !chain[0].public_key().is_ok_and(|public| public.public_eq(&key)) {
        return Err(
            "`http.tls.key` is not the key of the first certificate in `http.tls.cert`".into()
        );
    }
    let build = || -> Result<_, ErrorStack> {
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        acceptor.set_certificate(&chain[0])?;
        chain[1..].iter().try_for_each(|issuer| acceptor.add_extra_chain_cert(issuer.clone()))?;
        acceptor.set_private_key(&key)?;
        Ok(acceptor.build())
    };
    let acceptor = build().map_err(|error| format!("OpenSSL refuses `http.tls`: {error}"))?;
    let trust = match &tls.ca {
        Some(ca) => Trust::only(ca, "`http.tls.ca`")?,
        // So that instances can share one self-signed certificate.
        None => Trust::SystemAnd(for_client(&chain)?),
    };
    Ok((acceptor, trust))
}

fn read(path: &Path, setting: &str) -> Result<Vec<u8>, String> {
    fs::read(path).map_err(|error| format!("cannot read the file that {setting} names: {error}"))
}

/// Reads the certificates in a PEM file, which must have at least one.
fn certificates(path: &Path, setting: &str) -> Result<Vec<X509>, String> {
    let found = X509::stack_from_pem(&read(path, setting)?).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| format!("{setting} holds no certificate in PEM form"))
}

fn for_client(certificates: &[X509]) -> Result<Vec<Certificate>, String> {
    let convert = |certificate: &X509| Certificate::from_der(&certificate.to_der().ok()?).ok();
    let converted: Option<_> = certificates.iter().map(convert).collect();
    converted.ok_or_else(|| "OpenSSL cannot encode a certificate that it has read".into())
}

#[cfg(test)]
mod tests {
    use weir_test_support::Authority;

    use super::*;

    #[test]
    fn a_wrong_file_is_named_by_its_setting_alone() {
        let authority = Authority::new();
        let own = authority.issue("own");
        let other = authority.issue("other");
        let refusal = |cert: &Path, key: &Path, ca: Option<&Path>| {
            load(&Tls { cert: cert.into(), key: key.into(), ca: ca.map(Into::into) }).err()
        };
        assert_eq!(refusal(&own.certificate, &own.key, None), None);
        let pasted = Path::new("-----BEGIN PRIVATE KEY-----");
        for (refusal, expected) in [
            (refusal(&own.key, &own.key, None), "`http.tls.cert` holds no certificate"),
            (refusal(&own.certificate, &own.certificate, None), "holds no unencrypted private key"),
            (refusal(&own.certificate, &other.key, None), "is not the key of"),
            (refusal(&own.certificate, pasted, None), "the file that `http.tls.key` names"),
            (refusal(&own.certificate, &own.key, Some(&own.key)), "`http.tls.ca` holds no"),
        ] {
            let refusal = refusal.unwrap();
            assert!(refusal.contains(expected) && !refusal.contains("BEGIN"), "{refusal}");
        }
    }
}
