//! DIGEST-MD5's signing and encryption. A token is the data, any padding and a MAC, encrypted together for
//! privacy, and then a type and a sequence number.

use std::boxed::Box;
use std::format;
use std::vec::Vec;

use cbc::cipher::{Array, BlockModeDecrypt, BlockModeEncrypt, KeyInit, KeyIvInit, StreamCipher};
use des::TdesEde2;
use hmac::{Hmac, Mac};
use md5::{Digest, Md5};
use rc4::Rc4;
use rpc_proto::RpcError;
use subtle::ConstantTimeEq;

use crate::security::sasl::mechanism::Wrapper;
use crate::security::sasl::message::Side;
use crate::security::sasl::{Protection, broken, sasl_failure};

const MAC_LEN: usize = 10;
const BLOCK: usize = 8;

/// The RFC's other three have keys of 56 bits or fewer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cipher {
    TripleDes,
    Rc4,
}

impl Cipher {
    pub(super) const ALL: [Self; 2] = [Self::TripleDes, Self::Rc4];

    /// The first cipher that the peer `names`, if `protection` needs one.
    pub(super) fn choose(
        protection: Protection,
        names: impl Fn(&str) -> bool,
    ) -> Result<Option<Self>, RpcError> {
        match Self::ALL.into_iter().find(|cipher| names(cipher.name())) {
            _ if protection != Protection::Privacy => Ok(None),
            None => Err(sasl_failure("the peer has neither of the ciphers 3des and rc4")),
            cipher => Ok(cipher),
        }
    }

    pub(super) fn name(self) -> &'static str {
        ["3des", "rc4"][self as usize]
    }

    /// Each call of the result goes on from the state that the last one left.
    fn start(self, key: [u8; 16], encrypt: bool) -> Transform {
        let (des_key, iv) = (des_key(&key).into(), Array::from_fn(|index| key[BLOCK + index]));
        match self {
            Self::TripleDes if encrypt => {
                let mut cbc = cbc::Encryptor::<TdesEde2>::new(&des_key, &iv);
                Box::new(move |bytes| cbc.encrypt_blocks(Array::slice_as_chunks_mut(bytes).0))
            }
            Self::TripleDes => {
                let mut cbc = cbc::Decryptor::<TdesEde2>::new(&des_key, &iv);
                Box::new(move |bytes| cbc.decrypt_blocks(Array::slice_as_chunks_mut(bytes).0))
            }
            Self::Rc4 => {
                let mut rc4 = Rc4::new_from_slice(&key).expect("RC4 takes keys of 1 to 256 bytes");
                Box::new(move |bytes| rc4.apply_keystream(bytes))
            }
        }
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
    pub(super) fn new(key: &[u8; 16], cipher: Option<Cipher>, side: Side) -> Self {
        let direction = |from: Side| {
            let name = if from == Side::Client { "client-to-server" } else { "server-to-client" };
            let derive =
                |purpose| <[u8; 16]>::from(Md5::new_with_prefix(key).chain_update(purpose).finalize());
            let signing = derive(format!("Digest session key to {name} signing key magic constant"));
            let sealing = derive(format!("Digest H(A1) to {name} sealing key magic constant"));
            Direction {
                hmac: Hmac::new_from_slice(&signing).expect("HMAC takes keys of any length"),
                transform: cipher.map_or(Box::new(|_| {}), |cipher| cipher.start(sealing, from == side)),
                count: 0,
            }
        };
        let peer = if side == Side::Client { Side::Server } else { Side::Client };
        Self {
            sending: direction(side),
            receiving: direction(peer),
            padded: cipher == Some(Cipher::TripleDes),
        }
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
