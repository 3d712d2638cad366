# Set your controller to balance by least connections, and to keep WebSockets open for an hour.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: trio-agent
spec:
  tls:
    - {hosts: [voice.example.com], secretName: trio-agent-tls}
  rules:
    - host: voice.example.com
      http:
        # Named one by one, which keeps /metrics inside the cluster.
        paths:
          - {path: /, pathType: Exact, backend: {service: {name: trio-agent, port: {name: http}}}}
          - {path: /static, pathType: Prefix, backend: {service: {name: trio-agent, port: {name: http}}}}
          - {path: /ws, pathType: Exact, backend: {service: {name: trio-agent, port: {name: http}}}}
          - {path: /twilio, pathType: Prefix, backend: {service: {name: trio-agent, port: {name: http}}}}
          - {path: /telnyx, pathType: Exact, backend: {service: {name: trio-agent, port: {name: http}}}}
          - {path: /plivo, pathType: Exact, backend: {service: {name: trio-agent, port: {name: http}}}}
