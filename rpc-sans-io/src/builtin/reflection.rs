//! The service by which a server describes itself, a page at a time.

use rpc_proto::__private::NoStreams;
use rpc_proto::body::encode;
use rpc_proto::method::{Protocol, Signature};
use rpc_proto::serve::{AsyncService, Described, Exchange, Service, Source};
use rpc_proto::wire::Failure;
use rpc_proto::{Context, message, service};

use super::description::{Served, describe};

/// Gives the bytes that describe a server's protocols, methods and types. `docs/wire.md` defines them.
#[service(name = "trunkline.Reflection", version = 1)]
pub trait Reflection {
    /// Up to `limit` bytes of the description, from `offset` on.
    #[idempotent]
    fn describe(&self, offset: u32, limit: u16) -> Result<Page, ()>;
}

/// A part of a server's description.
#[message]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    /// The length of the whole description.
    pub length: u32,
    /// Its hash, which shows whether two pages belong together.
    pub digest: u32,
    /// The part, which is shorter than was asked for if the server's buffer is.
    pub bytes: heapless::Vec<u8, { Page::CAPACITY as usize }>,
}

impl Page {
    /// The most bytes that one page holds.
    pub const CAPACITY: u16 = 4096;
}

/// The service that answers [`Reflection`] for a list of services. It writes each page straight into the
/// server's buffer, as long as fits there, and so needs no memory of its own.
///
/// ```
/// use rpc_sans_io::builtin::{Description, HealthService, Served};
/// use rpc_sans_io::driver::Services;
///
/// let health = HealthService(());
/// let description = Description([Served::of(&health)]);
/// let services = Services::<0>::new().with(&health).with(&description);
/// ```
#[derive(Clone, Debug)]
pub struct Description<L>(pub L);

#[cfg(feature = "alloc")]
impl super::Catalog {
    /// The description of the services that have been added.
    pub fn description(&self) -> Description<alloc::vec::Vec<Served>> {
        Description(
            self.entries.iter().map(|&(protocol, signatures)| Served { protocol, signatures }).collect(),
        )
    }
}

impl<L: AsRef<[Served]>> Service for Description<L> {
    fn call(&self, _: usize, exchange: &mut impl Exchange) {
        let (offset, limit) = match exchange.args::<reflection_methods::Describe>() {
            Ok((args, _)) => args,
            Err(failure) => return exchange.fail(failure),
        };
        let (services, mut length, mut digest) = (self.0.as_ref(), 0_u32, FNV_OFFSET);
        describe(services, &mut |byte| {
            (length, digest) = (length + 1, (digest ^ u32::from(byte)).wrapping_mul(FNV_PRIME));
        });
        let mut count = length.saturating_sub(offset).min(limit.min(Page::CAPACITY).into());
        while let Err(error) = exchange.respond(Ok(()), |out| {
            encode(&(length, digest, count), out)?;
            let mut position = 0;
            describe(services, &mut |byte| {
                if (offset..offset + count).contains(&position) {
                    out.byte(byte);
                }
                position += 1;
            });
            Ok(())
        }) {
            count = count * 3 / 4;
            if count == 0 {
                return exchange.fail(error.in_reply());
            }
        }
    }
}

impl<L: AsRef<[Served]> + Sync> AsyncService for Description<L> {
    async fn call(&self, method: usize, exchange: &mut (impl Exchange + Send)) {
        Service::call(self, method, exchange);
    }
}

impl<L> Described for Description<L> {
    const PROTOCOL: &'static Protocol = ReflectionService::<Declared>::PROTOCOL;
    const SIGNATURES: &'static [&'static Signature] = ReflectionService::<Declared>::SIGNATURES;

    fn accepts(_: usize, _: &mut [u8]) -> bool {
        true
    }

    fn open<'s>(
        &'s self,
        _: usize,
        _: &mut [u8],
        _: &Context<'_>,
    ) -> Result<impl Source + Send + use<'s, L>, Failure<'static>> {
        NoStreams::UNKNOWN
    }
}

/// A handler that cannot exist, by which to name the generated service's constants.
enum Declared {}

impl Reflection for Declared {
    fn describe(&self, _: u32, _: u16) -> Result<Page, ()> {
        match *self {}
    }
}

const FNV_OFFSET: u32 = 0x811c_9dc5;
const FNV_PRIME: u32 = 0x0100_0193;
