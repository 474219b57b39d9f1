//! DIGEST-MD5's signing and encryption. A token is the data, any padding and a MAC, encrypted together for
//! privacy, and then a type and a sequence number.

use std::boxed::Box;
use std::format;
use std::vec::Vec;

use cbc::cipher::{Array, BlockModeDecrypt, BlockModeEncrypt, KeyInit, KeyIvInit};
use des::TdesEde2;
use hmac::{Hmac, Mac};
use md5::{Digest, Md5};
use rpc_proto::RpcError;
use subtle::ConstantTimeEq;

use crate::security::sasl::mechanism::Wrapper;
use crate::security::sasl::message::Side;
use crate::security::sasl::{Protection, broken, sasl_failure};

const MAC_LEN: usize = 10;
const BLOCK: usize = 8;

/// The only cipher. The handshake does not protect the choice of one, so with a second, anyone on the path
/// could force the weaker. The RFC's others are RC4 and single DES.
pub(super) const CIPHER: &str = "3des";

/// Refuses privacy with a peer that has not named [`CIPHER`].
pub(super) fn check_cipher(protection: Protection, is_named: bool) -> Result<(), RpcError> {
    if protection == Protection::Privacy && !is_named {
        return Err(sasl_failure(
            "a token's privacy needs the cipher 3des: enable it in the peer, or use Kerberos",
        ));
    }
    Ok(())
}

/// Each call of the result goes on from the state that the last one left.
fn triple_des(key: [u8; 16], encrypt: bool) -> Transform {
    let (des_key, iv) = (des_key(&key).into(), Array::from_fn(|index| key[BLOCK + index]));
    if encrypt {
        let mut cbc = cbc::Encryptor::<TdesEde2>::new(&des_key, &iv);
        Box::new(move |bytes| cbc.encrypt_blocks(Array::slice_as_chunks_mut(bytes).0))
    } else {
        let mut cbc = cbc::Decryptor::<TdesEde2>::new(&des_key, &iv);
        Box::new(move |bytes| cbc.decrypt_blocks(Array::slice_as_chunks_mut(bytes).0))
    }
}

/// Spreads the first 14 bytes over 16, seven bits to each. DES ignores the lowest bit.
fn des_key(key: &[u8; 16]) -> [u8; 16] {
    let bits = u128::from_be_bytes(*key);
    core::array::from_fn(|index| (bits >> (120 - 7 * index)) as u8 & 0xfe)
}

type Transform = Box<dyn FnMut(&mut [u8]) + Send>;

pub(super) struct Seal {
    sending: Direction,
    receiving: Direction,
    padded: bool,
}

impl Seal {
    pub(super) fn new(key: &[u8; 16], protection: Protection, side: Side) -> Self {
        let is_private = protection == Protection::Privacy;
        let direction = |from: Side| {
            let name = if from == Side::Client { "client-to-server" } else { "server-to-client" };
            let derive =
                |purpose| <[u8; 16]>::from(Md5::new_with_prefix(key).chain_update(purpose).finalize());
            let signing = derive(format!("Digest session key to {name} signing key magic constant"));
            let sealing = derive(format!("Digest H(A1) to {name} sealing key magic constant"));
            Direction {
                hmac: Hmac::new_from_slice(&signing).expect("HMAC takes keys of any length"),
                transform: if is_private { triple_des(sealing, from == side) } else { Box::new(|_| {}) },
                count: 0,
            }
        };
        let peer = if side == Side::Client { Side::Server } else { Side::Client };
        Self { sending: direction(side), receiving: direction(peer), padded: is_private }
    }

    /// The length of the data at the start of `sealed`, if its padding and MAC are right.
    fn verify(&self, sealed: &[u8], trailer: &[u8; 6]) -> Option<usize> {
        let (padded, mac) = sealed.split_last_chunk::<MAC_LEN>()?;
        let pad = if self.padded { *padded.last()? } else { 0 };
        // The MAC is computed whatever the padding says, so that the two faults look alike.
        let (data, padding) = padded.split_at(padded.len().saturating_sub(usize::from(pad).min(BLOCK)));
        let padding_right = padding.ct_eq(&[pad; BLOCK][..padding.len()]) & padding.len().ct_eq(&pad.into());
        bool::from(mac.ct_eq(&self.receiving.mac(data, trailer)) & padding_right).then_some(data.len())
    }
}

impl Wrapper for Seal {
    fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>, RpcError> {
        let trailer = self.sending.next_trailer()?;
        let pad = if self.padded { BLOCK - (plain.len() + MAC_LEN) % BLOCK } else { 0 };
        let mut token =
            [plain, &[pad as u8; BLOCK][..pad], &self.sending.mac(plain, &trailer), &trailer].concat();
        let sealed = token.len() - trailer.len();
        (self.sending.transform)(&mut token[..sealed]);
        Ok(token)
    }

    fn unwrap(&mut self, token: &[u8], plain: &mut Vec<u8>) -> Result<(), RpcError> {
        let (trailer, start) = (self.receiving.next_trailer()?, plain.len());
        let Some(sealed) = token.strip_suffix(&trailer) else {
            return Err(broken(
                "a wrapped frame is out of sequence: it was replayed or altered, or another was lost",
            ));
        };
        plain.extend_from_slice(sealed);
        (self.receiving.transform)(&mut plain[start..]);
        let len =
            self.verify(&plain[start..], &trailer).filter(|_| !self.padded || sealed.len() % BLOCK == 0);
        plain.truncate(start + len.unwrap_or(0));
        len.map(drop).ok_or_else(|| broken("a wrapped frame fails its integrity check: it was altered"))
    }
}

struct Direction {
    hmac: Hmac<Md5>,
    transform: Transform,
    count: u64,
}

impl Direction {
    /// The message type, 1, and the sequence number. A number that came round again would let in a replay.
    fn next_trailer(&mut self) -> Result<[u8; 6], RpcError> {
        let number =
            u32::try_from(self.count).map_err(|_| broken("the connection has used every sequence number"))?;
        self.count += 1;
        let [a, b, c, d] = number.to_be_bytes();
        Ok([0, 1, a, b, c, d])
    }

    fn mac(&self, data: &[u8], trailer: &[u8; 6]) -> [u8; MAC_LEN] {
        let digest = self.hmac.clone().chain_update(&trailer[2..]).chain_update(data).finalize().into_bytes();
        core::array::from_fn(|index| digest[index])
    }
}
