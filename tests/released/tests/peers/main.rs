//! One version's clients and command against another version's server and firmware.
//!
//! `.ci/parts/released` compiles these tests against release 0.1.0 and against today's code, so they use only
//! what that release's README and guides show. It names the programs in these variables:
//!
//! | Variable | Value |
//! |---|---|
//! | `RELEASED_SERVER` | The other version's build of `src/server.rs` |
//! | `RELEASED_COMMAND` | This version's `trunkline` |
//! | `RELEASED_FIRMWARE` | The folder of the release's firmware |

mod client;
mod command;
mod firmware;
mod newer;
mod programs;
#[path = "../../src/protocol.rs"]
mod protocol;
mod relay;
