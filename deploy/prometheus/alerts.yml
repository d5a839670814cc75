# Alerts for the conditions that the dashboard names. docs/troubleshooting.md says what to do.
# They expect a scrape interval of at most 15 s, and the job name "airside".
groups:
  - name: airside
    rules:
      - alert: AirsideNodeDown
        expr: up{job="airside"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
      - alert: AirsideNoLeader
        expr: airside_quorum_has_leader == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "No leader of the quorum answers {{ $labels.instance }}, so its entities stop."
      - alert: AirsideSilentLink
        expr: airside_member_answering == 0
        for: 15s
        labels: { severity: warning }
        annotations:
          summary: "The link from {{ $labels.instance }} to {{ $labels.peer }} is silent."
      - alert: AirsideSlowLink
        expr: airside_link_rtt_seconds > 0.25
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The link from {{ $labels.instance }} to {{ $labels.peer }} is slow or congested."
      - alert: AirsideSlowDisk
        expr: max by (voter) (airside_voter_health{health="slow disk"}) == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The voter {{ $labels.voter }} has a slow disk."
      - alert: AirsideFailedVoter
        expr: max by (voter) (airside_voter_health{health="failed store"}) == 1
        labels: { severity: critical }
        annotations:
          summary: "The voter {{ $labels.voter }} has failed, because it cannot write to its disk."
      - alert: AirsideLostVoter
        expr: max by (voter) (airside_voter_health{health="not answering"}) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The voter {{ $labels.voter }} does not answer, so the quorum has one voter less."
      - alert: AirsideStuckActor
        expr: airside_stuck_actors > 0
        for: 30s
        labels: { severity: warning }
        annotations:
          summary: "An actor on {{ $labels.instance }} is stuck in a handler or a hook. airside top names it."
      - alert: AirsideDeadlock
        expr: max_over_time(airside_deadlocked_actors[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Actors on {{ $labels.instance }} have waited for each other's answers. Its log names them."
      - alert: AirsideBlockedThread
        expr: max_over_time(airside_blocking_actors[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "An actor on {{ $labels.instance }} has blocked a shared thread. Its log names the actor."
      - alert: AirsideGrowingMailbox
        expr: avg_over_time(airside_growing_mailboxes[2m]) > 0.5
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "A mailbox on {{ $labels.instance }} keeps growing. airside top --sort depth names it."
      - alert: AirsideLaggingProjection
        expr: max by (projection) (airside_projection_lag_events) >= 1000
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The projection {{ $labels.projection }} lags behind its events."
      - alert: AirsideStoreUnreachable
        expr: airside_store_answering == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "The store of durable entities does not answer {{ $labels.instance }}."
      - alert: AirsideLateStoredMessage
        expr: max by (type) (airside_oldest_stored_message_seconds) >= 60
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "A stored message for the type {{ $labels.type }} has waited for more than a minute."
      - alert: AirsideStoredDeadLetters
        expr: max by (type) (airside_stored_dead_letters) > 0
        labels: { severity: warning }
        annotations:
          summary: "Stored messages for the type {{ $labels.type }} kept failing, and are dead letters in the store."
      - alert: AirsideHttpOverload
        expr: increase(airside_http_refused_total[2m]) > 0 or increase(airside_http_evicted_total[2m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The HTTP server of {{ $labels.instance }} is overloaded, and refuses requests or closes connections."
