//! The actor that receives the quorum's requests, on voters and on other nodes.

use std::sync::Arc;

use airside_core::{Actor, Context, Failure};

use super::peers::QuorumPeers;
use super::protocol::{LeaderResponse, QuorumRequest, RaftRole, VoterStatus};
use super::voter::Voter;

/// Passes each request to this node's voter, or answers that the node is not a voter.
#[derive(Clone)]
pub(super) struct QuorumService {
    pub(super) peers: Arc<QuorumPeers>,
    pub(super) voter: Option<Arc<Voter>>,
}

impl Actor for QuorumService {
    type Message = QuorumRequest;

    async fn handle(
        &mut self,
        request: QuorumRequest,
        _: &mut Context<Self>,
    ) -> Result<(), Failure> {
        match (&self.voter, request) {
            (Some(voter), request) => voter.handle_request(request),
            (None, QuorumRequest::Status(reply)) => {
                reply.send(VoterStatus {
                    voters: self.peers.settings.voters.clone(),
                    identity: None,
                    role: RaftRole::NoLeader,
                    last_log_id: None,
                    disk: None,
                });
            }
            (None, QuorumRequest::Leader(_, reply)) => reply.send(LeaderResponse::Redirect(None)),
            (None, QuorumRequest::TablePart(_, reply)) => reply.send(None),
            (None, QuorumRequest::Raft(..) | QuorumRequest::Heartbeat(..)) => {}
        }
        Ok(())
    }
}
