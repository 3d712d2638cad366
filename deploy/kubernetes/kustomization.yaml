apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - ingress.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
images:
  - name: trio-agent
    newName: registry.example.com/trio-agent
    newTag: "0.1.0"
# The generated name holds a hash, so a change to the graph rolls the workers.
configMapGenerator:
  - name: trio-agent-graph
    files:
      - graph.toml
