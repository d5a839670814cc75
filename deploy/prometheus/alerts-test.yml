# Run with: promtool test rules alerts-test.yml
# Each alert has a test with its fault. The last test has only healthy values and short blips.
rule_files: [alerts.yml]
evaluation_interval: 15s
tests:
  - interval: 15s
    input_series: [{ series: 'up{job="airside",instance="a"}', values: 0x20 }]
    alert_rule_test:
      - alertname: AirsideNodeDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, job: airside }
            exp_annotations: { summary: "a does not answer Prometheus." }
  - interval: 15s
    input_series: [{ series: 'airside_quorum_has_leader{instance="a"}', values: 0x20 }]
    alert_rule_test:
      - alertname: AirsideNoLeader
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "No leader of the quorum answers a, so its entities stop." }
  - interval: 15s
    input_series: [{ series: 'airside_member_answering{instance="a",peer="b"}', values: 0x20 }]
    alert_rule_test:
      - alertname: AirsideSilentLink
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, peer: b }
            exp_annotations: { summary: "The link from a to b is silent." }
  - interval: 15s
    input_series: [{ series: 'airside_link_rtt_seconds{instance="a",peer="b"}', values: 0.4x20 }]
    alert_rule_test:
      - alertname: AirsideSlowLink
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, peer: b }
            exp_annotations: { summary: "The link from a to b is slow or congested." }
  - interval: 15s
    input_series: [{ series: 'airside_voter_health{instance="a",voter="b",health="slow disk"}', values: 1x20 }]
    alert_rule_test:
      - alertname: AirsideSlowDisk
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, voter: b }
            exp_annotations: { summary: "The voter b has a slow disk." }
  - interval: 15s
    input_series: [{ series: 'airside_voter_health{instance="a",voter="b",health="failed store"}', values: 1x20 }]
    alert_rule_test:
      - alertname: AirsideFailedVoter
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, voter: b }
            exp_annotations: { summary: "The voter b has failed, because it cannot write to its disk." }
  - interval: 15s
    input_series: [{ series: 'airside_voter_health{instance="a",voter="b",health="not answering"}', values: 1x20 }]
    alert_rule_test:
      - alertname: AirsideLostVoter
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, voter: b }
            exp_annotations: { summary: "The voter b does not answer, so the quorum has one voter less." }
  - interval: 15s
    input_series: [{ series: 'airside_stuck_actors{instance="a"}', values: 1x20 }]
    alert_rule_test:
      - alertname: AirsideStuckActor
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "An actor on a is stuck in a handler or a hook. airside top names it." }
  - interval: 15s
    input_series: [{ series: 'airside_deadlocked_actors{instance="a"}', values: 0 2 0x18 }]
    alert_rule_test:
      - alertname: AirsideDeadlock
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "Actors on a have waited for each other's answers. Its log names them." }
  - interval: 15s
    input_series: [{ series: 'airside_blocking_actors{instance="a"}', values: 0 1 0x18 }]
    alert_rule_test:
      - alertname: AirsideBlockedThread
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "An actor on a has blocked a shared thread. Its log names the actor." }
  - interval: 15s
    input_series: [{ series: 'airside_growing_mailboxes{instance="a"}', values: 1x20 }]
    alert_rule_test:
      - alertname: AirsideGrowingMailbox
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "A mailbox on a keeps growing. airside top --sort depth names it." }
  - interval: 15s
    input_series: [{ series: 'airside_projection_lag_events{instance="a",projection="b"}', values: 5000x20 }]
    alert_rule_test:
      - alertname: AirsideLaggingProjection
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, projection: b }
            exp_annotations: { summary: "The projection b lags behind its events." }
  - interval: 15s
    input_series: [{ series: 'airside_store_answering{instance="a"}', values: 0x20 }]
    alert_rule_test:
      - alertname: AirsideStoreUnreachable
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "The store of durable entities does not answer a." }
  - interval: 15s
    input_series: [{ series: 'airside_oldest_stored_message_seconds{instance="a",type="b"}', values: 60+15x20 }]
    alert_rule_test:
      - alertname: AirsideLateStoredMessage
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, type: b }
            exp_annotations: { summary: "A stored message for the type b has waited for more than a minute." }
  - interval: 15s
    input_series: [{ series: 'airside_stored_dead_letters{instance="a",type="b"}', values: 1x20 }]
    alert_rule_test:
      - alertname: AirsideStoredDeadLetters
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, type: b }
            exp_annotations: { summary: "Stored messages for the type b kept failing, and are dead letters in the store." }
  - interval: 15s
    input_series: [{ series: 'airside_http_refused_total{instance="a"}', values: 0+5x20 }]
    alert_rule_test:
      - alertname: AirsideHttpOverload
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "The HTTP server of a is overloaded, and refuses requests or closes connections." }
  - interval: 15s
    input_series:
      - { series: 'up{job="airside",instance="a"}', values: 1x20 }
      - { series: 'airside_quorum_has_leader{instance="a"}', values: 1 0 1x18 }
      - { series: 'airside_member_answering{instance="a",peer="b"}', values: 1x20 }
      - { series: 'airside_link_rtt_seconds{instance="a",peer="b"}', values: 0.05x20 }
      - { series: 'airside_voter_health{instance="a",voter="b",health="slow disk"}', values: 0x20 }
      - { series: 'airside_voter_health{instance="a",voter="b",health="failed store"}', values: 0x20 }
      - { series: 'airside_voter_health{instance="a",voter="b",health="not answering"}', values: 1x3 0x16 }
      - { series: 'airside_stuck_actors{instance="a"}', values: 0 1 0x18 }
      - { series: 'airside_deadlocked_actors{instance="a"}', values: 0x20 }
      - { series: 'airside_blocking_actors{instance="a"}', values: 0x20 }
      - { series: 'airside_growing_mailboxes{instance="a"}', values: 0x8 1 0x10 }
      - { series: 'airside_projection_lag_events{instance="a",projection="b"}', values: 5000x2 10x17 }
      - { series: 'airside_store_answering{instance="a"}', values: 1 0 1x18 }
      - { series: 'airside_oldest_stored_message_seconds{instance="a",type="b"}', values: 1x20 }
      - { series: 'airside_stored_dead_letters{instance="a",type="b"}', values: 0x20 }
      - { series: 'airside_http_refused_total{instance="a"}', values: 7x20 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[5m])
        eval_time: 4m
        exp_samples: []
