# The settings of every node. The Secret "airside" adds AIRSIDE_SECRET, AIRSIDE_HTTP_TOKEN and
# AIRSIDE_STORE, which is PostgreSQL's URL.
apiVersion: v1
kind: ConfigMap
metadata:
  name: airside
data:
  AIRSIDE__REMOTE__BIND: 0.0.0.0:2551
  AIRSIDE__HTTP__BIND: 0.0.0.0:8558
  # The voters are the seeds too.
  AIRSIDE__CLUSTER__VOTERS: airside-voter-0.airside:2551,airside-voter-1.airside:2551,airside-voter-2.airside:2551
  # A pod keeps serving for this long, while the Service stops sending it requests.
  AIRSIDE__CLUSTER__LEAVE_DELAY: 5s
