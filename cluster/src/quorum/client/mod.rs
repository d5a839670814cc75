//! The lease client, which finds the leader, follows its shard table, and renews this node's lease.

mod calls;
mod diagnosis;
mod driver;
mod lease_client;
#[cfg(test)]
mod tests;

pub(super) use driver::start_lease_client;
