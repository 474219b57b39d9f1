//! The memory of a call's arguments, which counts against the server's budget and may be shared with its frame.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use rpc_proto::body::sharing;
use rpc_proto::method::Method;
use rpc_proto::serve::{read_args, within_budget};
use rpc_proto::wire::Failure;

use super::Incoming;
use super::context::CallState;
use crate::transport::Body;

impl Incoming {
    /// Decodes the arguments. A large `Bytes` among them is a part of the request's frame.
    #[inline]
    pub(super) fn read_args<M: Method>(&mut self) -> Result<(M::Args<'_>, &CallState), Failure<'static>> {
        let wire = self.state.replier.wire();
        if !sharing::is_worthwhile(self.body.len()) || M::INFO.is_writable_on(wire) {
            return Ok((read_args::<M>(wire, &mut self.body, &self.state)?, &self.state));
        }
        self.state.extras_mut().shared_request = core::mem::take(&mut self.body).into();
        let state = &self.state;
        let frame = &state.extras().expect("the frame has just been put there").shared_request;
        let args =
            within_budget(wire, state, |budget| sharing::lend(frame, || M::decode_args_in(budget, frame)))?;
        Ok((args, state))
    }

    /// Takes the request's memory back for the reply, unless the handler has kept a part of it.
    #[inline]
    pub(super) fn reclaim_request(&mut self) {
        if self.state.extras().is_some_and(|extras| !extras.shared_request.is_empty())
            && let Ok(mut frame) = core::mem::take(&mut self.state.extras_mut().shared_request).try_into_mut()
        {
            frame.clear();
            self.body = Body::from(Vec::from(frame));
        }
    }
}

impl CallState {
    /// Charges decoded arguments, unless those of other calls fill the budget already.
    pub(super) fn charge_arguments(&self, bytes: usize) -> bool {
        let has_room = self.connection.endpoint.budget.charge_arguments(bytes);
        if has_room {
            self.argument_bytes.fetch_add(bytes, Relaxed);
        }
        has_room
    }
}

impl Drop for CallState {
    #[inline]
    fn drop(&mut self) {
        let bytes = *self.argument_bytes.get_mut();
        if bytes > 0 {
            self.connection.endpoint.budget.refund_arguments(bytes);
        }
    }
}
