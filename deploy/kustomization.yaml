apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - driftgate.yaml
# To use your registry:
# images:
#   - {name: driftgate, newName: registry.example.com/driftgate}
