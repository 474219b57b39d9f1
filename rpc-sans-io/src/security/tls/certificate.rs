//! The certificate that a side shows, and the words for what is wrong with a certificate.

use std::string::{String, ToString};
use std::sync::Arc;
use std::vec::Vec;
use std::{format, io};

use rustls::crypto::CryptoProvider;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::time_provider::TimeProvider;
use rustls::{CertificateError, Error};
use x509_cert::der::asn1::{ObjectIdentifier, UintRef};
use x509_cert::der::oid::db::{DB, rfc5912};
use x509_cert::der::{Decode, SliceReader};
use x509_cert::time::Validity;
use x509_cert::{Certificate, TbsCertificate, Version};

use super::{invalid, pem};

const VERSION_1: &str = "is X.509 version 1, and TLS needs version 3: issue it with an extension, as \
                         `openssl x509 -req -extfile <(echo subjectAltName=DNS:NAME)` does";
const USABLE_KEYS: &str = "RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519";

/// A chain, and the key of its first certificate.
#[derive(Clone)]
pub(super) struct OwnCertificate {
    resolver: Arc<SingleCertAndKey>,
    /// `None` for a certificate that only rustls can parse.
    validity: Option<Validity>,
}

impl OwnCertificate {
    pub(super) fn load(chain: &[u8], key: &[u8], provider: &CryptoProvider) -> io::Result<Self> {
        let (chain, key) = (pem::certificates(chain)?, pem::private_key(key)?);
        let parsed = chain.first().and_then(|own| Certificate::from_der(own).ok());
        let own = parsed.as_ref().map(Certificate::tbs_certificate);
        if own.is_some_and(|own| own.version() == Version::V1) {
            return Err(invalid(format_args!("the certificate {VERSION_1}")));
        }
        match CertifiedKey::from_der(chain, key, provider) {
            Ok(certified) => {
                Ok(Self { resolver: Arc::new(certified.into()), validity: own.map(|own| *own.validity()) })
            }
            Err(Error::InconsistentKeys(_)) => {
                Err(invalid("the private key does not belong to the first certificate of the chain"))
            }
            Err(Error::InvalidCertificate(error)) => {
                Err(invalid(format_args!("cannot use the certificate: {error}")))
            }
            Err(_) => {
                let kind = own.and_then(key_kind).map(|kind| format!(", and the certificate's is {kind}"));
                Err(invalid(format_args!(
                    "the private key is damaged or of a kind that is not supported: it must be {USABLE_KEYS}{}",
                    kind.unwrap_or_default()
                )))
            }
        }
    }

    pub(super) fn resolver(&self) -> Arc<SingleCertAndKey> {
        self.resolver.clone()
    }

    /// Refuses a certificate that peers would refuse for its dates.
    pub(super) fn check_dates(&self, clock: &dyn TimeProvider) -> io::Result<()> {
        let Some((validity, now)) = self.validity.zip(clock.current_time()) else { return Ok(()) };
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(invalid(format_args!("the certificate is not valid until {}", validity.not_before)));
        }
        if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(invalid(format_args!("the certificate expired at {}", validity.not_after)));
        }
        Ok(())
    }
}

/// Why the peer's certificate was refused, where rustls's own words do not tell an operator what to change.
pub(super) fn explain(error: &CertificateError) -> Option<String> {
    let cause = match error {
        CertificateError::UnknownIssuer => "does not come from a trusted root".into(),
        CertificateError::Revoked => "has been revoked".into(),
        CertificateError::BadSignature => {
            "has a signature that does not verify: its CA only shares a trusted one's \
                                           name, or a key in its chain is RSA of under 2048 bits"
                .into()
        }
        CertificateError::UnsupportedSignatureAlgorithmContext { signature_algorithm_id, .. } => {
            let algorithm =
                ObjectIdentifier::decode(&mut SliceReader::new(signature_algorithm_id).ok()?).ok()?;
            format!(
                "or a CA's in its chain is signed with {}, which is not supported: sign it with SHA-256 or SHA-384",
                name_of(algorithm)
            )
        }
        CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            format!("has a key in its chain that is not supported: each must be {USABLE_KEYS}")
        }
        // rustls passes these on from its verifier, whose error type it does not export.
        CertificateError::Other(other) => match &*other.to_string() {
            "UnsupportedCertVersion" => VERSION_1.into(),
            "CaUsedAsEndEntity" => "is a CA's: issue it with `basicConstraints=CA:FALSE`".into(),
            _ => return None,
        },
        _ => return None,
    };
    Some(format!("the peer's certificate {cause}"))
}

fn key_kind(certificate: &TbsCertificate) -> Option<String> {
    let key = certificate.subject_public_key_info();
    Some(match key.algorithm.oid {
        rfc5912::RSA_ENCRYPTION => {
            let numbers = Vec::<UintRef<'_>>::from_der(key.subject_public_key.raw_bytes()).ok()?;
            format!("RSA of {} bits", numbers.first()?.as_bytes().len() * 8)
        }
        rfc5912::ID_EC_PUBLIC_KEY => match key.algorithm.parameters.as_ref()?.decode_as().ok()? {
            rfc5912::SECP_521_R_1 => "ECDSA on P-521".into(),
            curve => format!("ECDSA on {}", name_of(curve)),
        },
        other => name_of(other),
    })
}

fn name_of(oid: ObjectIdentifier) -> String {
    DB.by_oid(&oid).map_or_else(|| oid.to_string(), String::from)
}
