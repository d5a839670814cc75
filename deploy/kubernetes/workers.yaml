# The nodes that only host entities and routees. They keep nothing on disk, so scale them freely.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: airside-worker
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: airside
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels: *labels
    spec:
      # This must be longer than leave-delay and leave-timeout together.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # Kubernetes would otherwise add variables such as AIRSIDE_HTTP_PORT.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: airside
          image: airside
          args:
            - run
            - --config=/routers.conf
            - --log-format=json
            - --role=worker
            - --advertise=$(POD_IP):2551
          env:
            - name: POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
          envFrom:
            - configMapRef: { name: airside }
            - secretRef: { name: airside }
          ports:
            - { name: quic, containerPort: 2551, protocol: UDP }
            - { name: http, containerPort: 8558 }
          startupProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 2
          resources:
            requests: { cpu: 500m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: airside-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: airside
      app.kubernetes.io/component: worker
