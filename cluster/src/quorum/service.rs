//! The actor that takes the quorum's calls, on voters and on other nodes.

use std::sync::Arc;

use airside_core::{Actor, Context, Failure};

use super::peers::Peers;
use super::protocol::{Call, Role, Ruling, Standing};
use super::voter::Voter;

#[derive(Clone)]
pub(super) struct Service {
    pub(super) peers: Arc<Peers>,
    pub(super) voter: Option<Arc<Voter>>,
}

impl Actor for Service {
    type Message = Call;

    async fn handle(&mut self, call: Call, _: &mut Context<Self>) -> Result<(), Failure> {
        let voters = || self.peers.settings.voters.clone();
        match (&self.voter, call) {
            (Some(voter), call) => voter.answer(call),
            (None, Call::Standing(reply)) => {
                reply.send(Standing {
                    voters: voters(),
                    identity: None,
                    role: Role::Unled,
                    last_log: None,
                });
            }
            (None, Call::Consult(_, reply)) => reply.send(Ruling::Elsewhere(None)),
            (None, Call::Raft(..)) => {}
        }
        Ok(())
    }
}
