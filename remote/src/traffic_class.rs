//! The two classes of traffic between nodes.

/// System traffic keeps the cluster running, so it must never wait for users' messages. Each class
/// has its own queue, credit and QUIC stream.
///
/// A target belongs to one class, and so does everything that must stay in order with its messages:
/// their replies, failures and cancellations, and the target's `Stop` and `Terminated` frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TrafficClass {
    System,
    User,
}

impl TrafficClass {
    /// Both classes, with the more urgent class first.
    pub(crate) const ALL: [Self; 2] = [Self::System, Self::User];

    /// Returns the class of the messages whose `RemoteMessage::NAME` is `name`.
    pub(crate) fn of(name: &str) -> Self {
        match name {
            "airside.quorum" | "airside.locate" | "airside.want" | "airside.find" => Self::System,
            _ if name.starts_with("airside.quorum.") => Self::System,
            _ => Self::User,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::TrafficClass::{self, System, User};

    #[test]
    fn only_the_messages_that_run_the_cluster_are_system_traffic() {
        for (name, class) in [
            ("airside.quorum", System),
            ("airside.quorum.confirm", System),
            ("airside.locate", System),
            ("airside.want", System),
            ("airside.find", System),
            ("airside.quorums", User),
            ("airside.counter", User),
            ("airside.echo", User),
            ("bytes", User),
        ] {
            assert_eq!(TrafficClass::of(name), class, "{name}");
        }
    }
}
