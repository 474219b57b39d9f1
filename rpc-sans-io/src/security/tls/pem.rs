//! Certificates and keys from PEM text. No error quotes the text, which may hold a key.

use std::string::String;
use std::vec::Vec;
use std::{format, io};

use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::invalid;

pub(super) fn roots(file: &[u8]) -> io::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for (number, certificate) in (1..).zip(certificates(file)?) {
        roots
            .add(certificate)
            .map_err(|_| invalid(format_args!("root certificate {number} is not X.509")))?;
    }
    Ok(roots)
}

pub(super) fn certificates(file: &[u8]) -> io::Result<Vec<CertificateDer<'static>>> {
    let certificates = all(&tidy(file)?)?;
    if certificates.is_empty() {
        return Err(invalid("found no certificate: expected PEM text with `-----BEGIN CERTIFICATE-----`"));
    }
    Ok(certificates)
}

pub(super) fn private_key(file: &[u8]) -> io::Result<PrivateKeyDer<'static>> {
    if file.trim_ascii().is_empty() {
        return Err(invalid("found no private key: its file is empty"));
    }
    let text = tidy(file)?;
    if text.contains("BEGIN ENCRYPTED") || text.contains("4,ENCRYPTED") {
        return Err(invalid("the private key is encrypted: decrypt it with `openssl pkey -in FILE`"));
    }
    let mut keys = all(&text)?;
    match keys.pop() {
        Some(key) if keys.is_empty() => Ok(key),
        Some(_) => Err(invalid("found several private keys, and expected one")),
        None => Err(invalid("found no private key: expected PEM text with a PKCS#8, PKCS#1 or SEC1 key")),
    }
}

fn all<T: PemObject>(text: &str) -> io::Result<Vec<T>> {
    let damaged =
        |_| invalid("a PEM block is damaged: its contents are not base64, or its END line is another's");
    T::pem_slice_iter(text.as_bytes()).map(|item| item.map_err(damaged)).collect()
}

/// The blocks alone, as a strict parser wants them, whatever an editor or `cat` did to the lines.
fn tidy(file: &[u8]) -> io::Result<String> {
    // UTF-16 puts a zero beside each character, and JSON and `.env` files spell their line ends out.
    let text = String::from_utf8_lossy(file).replace('\0', "").replace("\\r", "").replace("\\n", "");
    let blocks = text.split("-----BEGIN ").skip(1).map(|block| {
        let (label, rest) = block.split_once("-----")?;
        let (body, end) = rest.split_once("-----END ")?;
        let (body, end) = (body.split_whitespace().collect::<String>(), end.split_once("-----")?.0);
        Some(format!("-----BEGIN {label}-----\n{body}\n-----END {end}-----\n"))
    });
    blocks.collect::<Option<_>>().ok_or_else(|| invalid("a PEM block is cut short: it has no END line"))
}
