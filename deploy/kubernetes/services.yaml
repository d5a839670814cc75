# Gives each voter its DNS name. A voter is ready only once it has found the others, so the names
# must resolve before that.
apiVersion: v1
kind: Service
metadata:
  name: airside
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: airside
    app.kubernetes.io/component: voter
  ports:
    - { name: quic, port: 2551, protocol: UDP }
---
# The HTTP API and the dashboard. Workers stay ready without a quorum, so they can say what is wrong.
apiVersion: v1
kind: Service
metadata:
  name: airside-http
spec:
  selector:
    app.kubernetes.io/name: airside
    app.kubernetes.io/component: worker
  ports:
    - { name: http, port: 8558 }
