//! The real binary, killed, out of disk, and without its database.

mod kills;
mod outages;
mod platform;
