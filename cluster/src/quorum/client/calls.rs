//! Calls a voter, and fetches its shard table in parts if it does not fit into one reply.

use std::sync::Arc;

use airside_remote::Address;

use crate::quorum::parts::Reassembly;
use crate::quorum::peers::{CallError, QuorumPeers};
use crate::quorum::protocol::{LeaderRequest, LeaderResponse, QuorumRequest, TablePartRequest};
use crate::quorum::records::GroupId;
use crate::quorum::table::ShardTable;

/// Sends `request` to the voter at `address`. The response never has a table left to fetch.
pub(super) async fn call_leader(
    peers: &QuorumPeers,
    address: &Address,
    request: LeaderRequest,
) -> Option<LeaderResponse> {
    let mut response = send_request(peers, address, request).await?;
    if let LeaderResponse::Accepted { group, table, version_to_fetch, .. } = &mut response
        && let Some(version) = version_to_fetch.take()
    {
        // A confirmed lease must never be used with a table from before its confirmation.
        let fetched = fetch_table(peers, address, *group).await;
        *table = Some(fetched.filter(|table| table.version >= version)?);
    }
    Some(response)
}

/// Asks for a response that includes the table, unless a message has been too large. From then on,
/// it asks only for the version of the table that must be fetched.
async fn send_request(
    peers: &QuorumPeers,
    address: &Address,
    mut request: LeaderRequest,
) -> Option<LeaderResponse> {
    let time_limit = peers.timing().call_limit();
    request.fetches_table = peers.has_small_messages();
    if !request.fetches_table {
        let ask = |reply| QuorumRequest::Leader(request.clone(), reply);
        let result = peers.try_call(address, ask, time_limit).await;
        if !matches!(result, Err(CallError::TooLarge(_))) {
            return result.ok();
        }
        peers.shrink_parts();
        request.fetches_table = true;
    }
    peers.call(address, |reply| QuorumRequest::Leader(request, reply), time_limit).await
}

async fn fetch_table(
    peers: &QuorumPeers,
    address: &Address,
    group: GroupId,
) -> Option<Arc<ShardTable>> {
    let mut reassembly = Reassembly::default();
    loop {
        let offset = reassembly.next_offset();
        let max_len = peers.part_len();
        let request = TablePartRequest { group, offset, max_len: max_len as u32 };
        let ask = |reply| QuorumRequest::TablePart(request, reply);
        match peers.try_call(address, ask, peers.timing().call_limit()).await {
            Ok(part) => {
                let part = part.filter(|part| part.offset == offset)?;
                if let Some(table) = reassembly.add(part).ok()? {
                    return Some(table);
                }
            }
            // Another call may have shrunk the parts in the meantime.
            Err(CallError::TooLarge(_)) if peers.part_len() < max_len || peers.shrink_parts() => {}
            Err(_) => return None,
        }
    }
}
