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
use openraft::{AnyError, RaftNetwork, RaftNetworkFactory, Snapshot, Vote};
use tokio::time::{Instant, sleep_until};

use super::convert::{self, Seat, Types};
use crate::quorum::peers::Peers;
use crate::quorum::protocol::{Addressing, Call, RaftCall};
use crate::quorum::records::{GroupId, VoterId};

type Outcome<T> = Result<T, RPCError<VoterId, Seat, RaftError<VoterId>>>;

pub(super) struct Lines {
    pub(super) peers: Arc<Peers>,
    pub(super) group: GroupId,
}

/// To one voter.
pub(super) struct Line {
    peers: Arc<Peers>,
    addressing: Addressing,
    seat: Seat,
}

impl RaftNetworkFactory<Types> for Lines {
    type Network = Line;

    async fn new_client(&mut self, to: VoterId, seat: &Seat) -> Line {
        let from = self.peers.me().address.clone();
        let addressing = Addressing { group: self.group, to, from };
        Line { peers: self.peers.clone(), addressing, seat: seat.clone() }
    }
}

impl Line {
    /// A call that fails takes a while, since openraft repeats it at once. Its own backoff has
    /// randomness that no seed controls. A leader without a majority keeps quiet, or it would keep
    /// the followers that it has from electing another.
    async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(ReplyTo<T>) -> RaftCall,
        limit: Duration,
    ) -> Result<T, NetworkError> {
        let rested = Instant::now() + self.peers.beat() / 5;
        let call = |reply| Call::Raft(self.addressing.clone(), call(reply));
        if let Some(address) = &self.seat
            && self.peers.reaches_most_voters()
            && let Some(answer) = self.peers.call(address, call, limit).await
        {
            return Ok(answer);
        }
        sleep_until(rested).await;
        Err(NetworkError::from(AnyError::error("the voter does not answer")))
    }
}

impl RaftNetwork<Types> for Line {
    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        option: RPCOption,
    ) -> Outcome<AppendEntriesResponse<VoterId>> {
        let call = |reply| RaftCall::Append(convert::append(request), reply);
        Ok(convert::append_response(self.call(call, option.hard_ttl()).await?))
    }

    async fn vote(
        &mut self,
        request: VoteRequest<VoterId>,
        option: RPCOption,
    ) -> Outcome<VoteResponse<VoterId>> {
        let last_log = request.last_log_id.map(convert::position);
        let call = |reply| RaftCall::Vote(convert::ballot(request.vote), last_log, reply);
        Ok(convert::vote_response(self.call(call, option.hard_ttl()).await?))
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote<VoterId>,
        snapshot: Snapshot<Types>,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<VoterId>, StreamingError<Types, Fatal<VoterId>>> {
        let call = |reply| RaftCall::Install(convert::ballot(vote), snapshot.snapshot, reply);
        let ballot = self.call(call, self.peers.settings.lease).await?;
        Ok(SnapshotResponse::new(convert::vote(ballot)))
    }
}
