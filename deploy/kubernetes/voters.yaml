# The three Raft voters. They also host entities and routees, as the workers do.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: airside-voter
spec:
  replicas: 3
  serviceName: airside
  # No voter is ready without the others, so they must start together. A rollout still replaces one
  # pod at a time, and waits until it is ready.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: airside
      app.kubernetes.io/component: voter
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
        # This lets the node write to its volume.
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: { matchLabels: *labels }
      containers:
        - name: airside
          image: airside
          args:
            - run
            - --config=/routers.conf
            - --log-format=json
            - --role=voter
            - --advertise=$(POD_NAME).airside:2551
            - --data-dir=/data
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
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
          # A voter is ready when it votes in the quorum and has caught up. The rollout and the
          # disruption budget both wait for that before they stop the next voter.
          readinessProbe:
            httpGet: { path: /health/quorum, port: http }
            periodSeconds: 2
          resources:
            requests: { cpu: 500m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: airside-voter
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: airside
      app.kubernetes.io/component: voter
