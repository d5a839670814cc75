//! A distributed actor system: dispatchers, routers and a QUIC cluster
