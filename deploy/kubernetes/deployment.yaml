apiVersion: apps/v1
kind: Deployment
metadata:
  name: trio-agent
spec:
  # The autoscaler owns the number of replicas.
  selector:
    matchLabels: {app: trio-agent}
  strategy:
    rollingUpdate: {maxSurge: 50%, maxUnavailable: 0}
  template:
    metadata:
      labels: {app: trio-agent}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      # The pause, the drain, 30 s for handlers, and a margin.
      terminationGracePeriodSeconds: 650
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: trio-agent
          args: [/app/graph.toml, --drain-timeout, "600"]
          ports:
            - {name: http, containerPort: 8080}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: TRIO_AGENT_WORKER_URL, value: "http://$(POD_IP):8080"}
          envFrom:
            - secretRef: {name: trio-agent}
          resources:
            # One core for each worker. A CPU limit would throttle it, and callers would hear that.
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Calls that arrive before the ingress has dropped this pod are still answered.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: graph, mountPath: /app, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: graph
          configMap: {name: trio-agent-graph}
        - name: tmp
          emptyDir: {}
