apiVersion: v1
kind: Service
metadata:
  name: trio-agent
spec:
  selector: {app: trio-agent}
  ports:
    - {name: http, port: 80, targetPort: http}
