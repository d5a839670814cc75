//! The actor that takes the quorum's calls, on voters and on other nodes.

use std::sync::Arc;

use airside_core::{Actor, Context, Failure};

use super::peers::QuorumPeers;
use super::protocol::{LeaderResponse, QuorumRequest, RaftRole, VoterStatus};
use super::voter::Voter;

#[derive(Clone)]
pub(super) struct QuorumService {
    pub(super) peers: Arc<QuorumPeers>,
    pub(super) voter: Option<Arc<Voter>>,
}

impl Actor for QuorumService {
    type Message = QuorumRequest;

    async fn handle(&mut self, call: QuorumRequest, _: &mut Context<Self>) -> Result<(), Failure> {
        let voters = || self.peers.settings.voters.clone();
        match (&self.voter, call) {
            (Some(voter), call) => voter.answer(call),
            (None, QuorumRequest::Status(reply)) => {
                reply.send(VoterStatus {
                    voters: voters(),
                    identity: None,
                    role: RaftRole::NoLeader,
                    last_log: None,
                });
            }
            (None, QuorumRequest::Leader(_, reply)) => reply.send(LeaderResponse::Redirect(None)),
            (None, QuorumRequest::Raft(..)) => {}
        }
        Ok(())
    }
}
