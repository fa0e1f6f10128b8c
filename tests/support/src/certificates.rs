//! A certificate authority of the test's own.

use std::fs;
use std::path::PathBuf;

use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{BasicConstraints, KeyUsage, SubjectAlternativeName};
use openssl::x509::{X509, X509Builder, X509Name};
use tempfile::TempDir;

use crate::unique_name;

/// Its files, and those of all that it issues, are deleted when it is dropped.
pub struct Authority {
    key: PKey<Private>,
    certificate: X509,
    directory: TempDir,
}

/// PEM files, for a server or a client. The key is unencrypted PKCS #8.
#[derive(Clone, Debug)]
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Authority {
    pub fn new() -> Self {
        let make = || -> Result<Self, ErrorStack> {
            let (key, mut draft) = draft(&unique_name("authority"))?;
            draft.append_extension(BasicConstraints::new().critical().ca().build()?)?;
            draft.append_extension(KeyUsage::new().critical().key_cert_sign().build()?)?;
            draft.sign(&key, MessageDigest::sha256())?;
            let directory = TempDir::new().expect("a temporary directory");
            let authority = Self { key, certificate: draft.build(), directory };
            let pem = authority.certificate.to_pem()?;
            fs::write(authority.certificate(), pem).expect("a writable directory");
            Ok(authority)
        };
        make().expect("a certificate authority")
    }

    /// The PEM file that clients must trust.
    pub fn certificate(&self) -> PathBuf {
        self.directory.path().join("authority.pem")
    }

    /// For `CN=name`, valid for `localhost` and `127.0.0.1`.
    pub fn issue(&self, name: &str) -> Identity {
        let mut hosts = SubjectAlternativeName::new();
        self.sign(name, hosts.dns("localhost").ip("127.0.0.1")).expect("a certificate")
    }

    /// For `CN=name`, valid only for the DNS name `host`.
    pub fn issue_for(&self, name: &str, host: &str) -> Identity {
        self.sign(name, SubjectAlternativeName::new().dns(host)).expect("a certificate")
    }

    fn sign(&self, name: &str, hosts: &SubjectAlternativeName) -> Result<Identity, ErrorStack> {
        let (key, mut draft) = draft(name)?;
        draft.set_issuer_name(self.certificate.subject_name())?;
        let hosts = hosts.build(&draft.x509v3_context(Some(&self.certificate), None))?;
        draft.append_extension(hosts)?;
        draft.sign(&self.key, MessageDigest::sha256())?;
        let stem = self.directory.path().join(unique_name("issued"));
        let identity =
            Identity { certificate: stem.with_extension("pem"), key: stem.with_extension("key") };
        fs::write(&identity.certificate, draft.build().to_pem()?).expect("a writable directory");
        fs::write(&identity.key, key.private_key_to_pem_pkcs8()?).expect("a writable directory");
        Ok(identity)
    }
}

impl Default for Authority {
    fn default() -> Self {
        Self::new()
    }
}

/// A new key, and an unsigned certificate for it that names itself as its issuer.
fn draft(common_name: &str) -> Result<(PKey<Private>, X509Builder), ErrorStack> {
    const VERSION_3: i32 = 2;
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
    let key = PKey::from_ec_key(EcKey::generate(&curve)?)?;
    let mut name = X509Name::builder()?;
    name.append_entry_by_nid(Nid::COMMONNAME, common_name)?;
    let name = name.build();
    let mut draft = X509::builder()?;
    draft.set_version(VERSION_3)?;
    draft.set_serial_number(&*BigNum::from_u32(rand::random())?.to_asn1_integer()?)?;
    draft.set_subject_name(&name)?;
    draft.set_issuer_name(&name)?;
    draft.set_pubkey(&key)?;
    draft.set_not_before(&*Asn1Time::from_unix(0)?)?;
    draft.set_not_after(&*Asn1Time::days_from_now(30)?)?;
    Ok((key, draft))
}
