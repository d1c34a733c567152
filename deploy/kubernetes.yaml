# Three identical replicas on one PostgreSQL. docs/deploy.md says how to make the two secrets.
apiVersion: apps/v1
kind: Deployment
metadata: {name: klplan}
spec:
  replicas: 3
  selector:
    matchLabels: {app: klplan}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: klplan}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # They would fill the environment with KLPLAN_ variables.
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: klplan}
      containers:
        - name: server
          image: klplan:0.1.0  # Name your registry's copy.
          env:
            - name: KLPLAN_STORE
              valueFrom:
                secretKeyRef: {name: klplan, key: store}
            - {name: KLPLAN_OPERATOR_TOKEN_FILE, value: /secrets/klplan/operator-token}
            - {name: KLPLAN_TLS_CERTIFICATE, value: /secrets/tls/tls.crt}
            - {name: KLPLAN_TLS_KEY, value: /secrets/tls/tls.key}
            - {name: KLPLAN_METRICS_LISTEN, value: "0.0.0.0:9464"}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # Kubernetes' own gRPC probe does not speak TLS.
          readinessProbe:
            exec: {command: [klplan, health, --server, "localhost:50051"]}
            periodSeconds: 5
            timeoutSeconds: 4
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "4", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: klplan, mountPath: /secrets/klplan, readOnly: true}
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
      volumes:
        - name: data  # Only credentials.json: all else is in PostgreSQL.
          emptyDir: {medium: Memory}
        - name: klplan
          secret: {secretName: klplan, defaultMode: 0440}
        - name: tls
          secret: {secretName: klplan-tls, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata: {name: klplan}
spec:
  selector: {app: klplan}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: klplan}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: klplan}
