//! What happens to a client's process: a fork, and a suspend. These tests have a program of their own because
//! a forked child would keep the sockets of all other tests open.
#![cfg(target_os = "linux")]

mod bank;
mod child;
mod forks;
mod suspend;
