//! Raft's calls, as asks.

use std::sync::Arc;
use std::time::Duration;

use airside_core::ReplyTo;
use openraft::error::{
    Fatal, NetworkError, RPCError, RaftError, ReplicationClosed, StreamingError,
};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, VoteRequest, VoteResponse,
};
use openraft::{AnyError, RaftNetwork, RaftNetworkFactory, Snapshot};
use tokio::time::{Instant, sleep_until};

use super::convert::{self, NodeAddress, RaftTypes};
use crate::quorum::peers::QuorumPeers;
use crate::quorum::protocol::{QuorumRequest, RaftHeader, RaftRequest};
use crate::quorum::records::{GroupId, VoterId};

type RpcResult<T> = Result<T, RPCError<VoterId, NodeAddress, RaftError<VoterId>>>;

pub(super) struct RaftClientFactory {
    pub(super) peers: Arc<QuorumPeers>,
    pub(super) group: GroupId,
}

/// To one voter.
pub(super) struct RaftClient {
    peers: Arc<QuorumPeers>,
    header: RaftHeader,
    address: NodeAddress,
}

impl RaftNetworkFactory<RaftTypes> for RaftClientFactory {
    type Network = RaftClient;

    async fn new_client(&mut self, to: VoterId, seat: &NodeAddress) -> RaftClient {
        let from = self.peers.me().address.clone();
        let header = RaftHeader { group: self.group, to, from };
        RaftClient { peers: self.peers.clone(), header, address: seat.clone() }
    }
}

impl RaftClient {
    /// A call that fails takes a while, since openraft repeats it at once. Its own backoff has
    /// randomness that no seed controls. A leader without a majority keeps quiet, or it would keep
    /// the followers that it has from electing another.
    async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(ReplyTo<T>) -> RaftRequest,
        limit: Duration,
    ) -> Result<T, NetworkError> {
        let rested = Instant::now() + self.peers.renew_interval() / 5;
        let call = |reply| QuorumRequest::Raft(self.header.clone(), call(reply));
        if let Some(address) = &self.address
            && self.peers.reaches_most_voters()
            && let Some(answer) = self.peers.call(address, call, limit).await
        {
            return Ok(answer);
        }
        sleep_until(rested).await;
        Err(NetworkError::from(AnyError::error("the voter does not answer")))
    }
}

impl RaftNetwork<RaftTypes> for RaftClient {
    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<RaftTypes>,
        option: RPCOption,
    ) -> RpcResult<AppendEntriesResponse<VoterId>> {
        let call = |reply| RaftRequest::AppendEntries(convert::from_append_request(request), reply);
        Ok(convert::to_append_response(self.call(call, option.hard_ttl()).await?))
    }

    async fn vote(
        &mut self,
        request: VoteRequest<VoterId>,
        option: RPCOption,
    ) -> RpcResult<VoteResponse<VoterId>> {
        let last_log = request.last_log_id.map(convert::from_log_id);
        let call =
            |reply| RaftRequest::RequestVote(convert::from_vote(request.vote), last_log, reply);
        Ok(convert::to_vote_response(self.call(call, option.hard_ttl()).await?))
    }

    async fn full_snapshot(
        &mut self,
        vote: openraft::Vote<VoterId>,
        snapshot: Snapshot<RaftTypes>,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<VoterId>, StreamingError<RaftTypes, Fatal<VoterId>>> {
        let call = |reply| {
            RaftRequest::InstallSnapshot(convert::from_vote(vote), snapshot.snapshot, reply)
        };
        let vote = self.call(call, self.peers.settings.lease).await?;
        Ok(SnapshotResponse::new(convert::to_vote(vote)))
    }
}
