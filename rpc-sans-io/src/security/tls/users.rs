//! The authorities that a server trusts for its clients, and the user that a client's certificate names.

use std::string::{String, ToString};
use std::sync::Arc;
use std::vec::Vec;

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, TrustAnchor, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{VerifierBuilderError, WebPkiClientVerifier};
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Tag, Tagged};
use x509_cert::ext::pkix::name::{DirectoryString, GeneralName};
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate};

/// The roots of clients' certificates.
pub(super) struct ClientRoots {
    pub(super) roots: Arc<RootCertStore>,
    pub(super) provider: Arc<CryptoProvider>,
    /// Whether the handshake is known to accept no other root. The program's own verifier may.
    pub(super) are_enforced: bool,
}

impl ClientRoots {
    pub(super) fn verifier(&self) -> Result<Arc<dyn ClientCertVerifier>, VerifierBuilderError> {
        WebPkiClientVerifier::builder_with_provider(self.roots.clone(), self.provider.clone()).build()
    }

    /// The user that a verified `chain` proves, if it names one.
    ///
    /// Verification checks a certificate's DNS names against its authorities' name constraints, and never
    /// its common name. So under constraints only a DNS name counts.
    pub(super) fn user_of(&self, chain: &[CertificateDer<'_>]) -> Option<String> {
        let (own, intermediates) = chain.split_first()?;
        let certificate = Certificate::from_der(own).ok()?;
        let certificate = certificate.tbs_certificate();
        let is_unconstrained = |authority: &TrustAnchor<'_>| authority.name_constraints.is_none();
        // The program's verifier may have revoked the unconstrained twin of an authority that was sent.
        let may_have_no_constraints =
            self.are_enforced || intermediates.iter().all(|it| is_such(it, is_unconstrained));
        if may_have_no_constraints && self.has_path(own, intermediates, is_unconstrained) {
            return common_name(certificate).or_else(|| first_alternative_name(certificate));
        }
        if !self.has_path(own, intermediates, may_issue_dns_names) {
            return None;
        }
        let (_, SubjectAltName(names)) = certificate.get_extension().ok()??;
        let mut checked = names.iter().filter_map(|name| match name {
            GeneralName::DnsName(name) => Some(name.to_string()),
            _ => None,
        });
        let common = common_name(certificate).filter(|common| checked.clone().any(|name| name == *common));
        common.or_else(|| checked.next())
    }

    /// Whether `own`, which has been verified, also verifies with only the authorities that `counts` accepts.
    /// rustls does not say which path it found, and a client may send certificates that are on none.
    fn has_path(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        counts: fn(&TrustAnchor<'_>) -> bool,
    ) -> bool {
        let kept: Vec<_> = intermediates.iter().filter(|it| is_such(it, counts)).cloned().collect();
        if self.are_enforced && kept.len() == intermediates.len() && self.roots.roots.iter().all(counts) {
            return true;
        }
        let roots = Arc::new(self.roots.roots.iter().filter(|root| counts(root)).cloned().collect());
        WebPkiClientVerifier::builder_with_provider(roots, self.provider.clone())
            .build()
            .is_ok_and(|verifier| verifier.verify_client_cert(own, &kept, UnixTime::now()).is_ok())
    }
}

fn is_such(certificate: &CertificateDer<'_>, counts: fn(&TrustAnchor<'_>) -> bool) -> bool {
    let mut parsed = RootCertStore::empty();
    parsed.add(certificate.clone()).is_ok() && parsed.roots.iter().all(counts)
}

/// An authority that is limited to other kinds of name passes verification with any DNS name at all.
fn may_issue_dns_names(authority: &TrustAnchor<'_>) -> bool {
    let Some(constraints) = &authority.name_constraints else { return true };
    let parsed = AnyRef::new(Tag::Sequence, constraints).and_then(|any| any.decode_as::<NameConstraints>());
    parsed.is_ok_and(|constraints| {
        constraints.permitted_subtrees.is_none_or(|permitted| {
            permitted.iter().any(|subtree| matches!(subtree.base, GeneralName::DnsName(_)))
        })
    })
}

/// The last one is the most specific: Active Directory puts `CN=Users` before each user's own. One that
/// cannot be read is blank, so that no other name takes its place.
fn common_name(certificate: &TbsCertificate) -> Option<String> {
    let name = certificate.subject().iter().filter(|part| part.oid == COMMON_NAME).last()?;
    if name.value.tag() == Tag::TeletexString {
        // OpenSSL writes and reads a T61String as Latin-1.
        return Some(name.value.value().iter().copied().map(char::from).collect());
    }
    Some(DirectoryString::try_from(&name.value).map(|name| name.value().into_owned()).unwrap_or_default())
}

fn first_alternative_name(certificate: &TbsCertificate) -> Option<String> {
    let (_, SubjectAltName(names)) = certificate.get_extension().ok()??;
    names.iter().find_map(|name| match name {
        GeneralName::DnsName(name)
        | GeneralName::UniformResourceIdentifier(name)
        | GeneralName::Rfc822Name(name) => Some(name.to_string()),
        _ => None,
    })
}
