version: 1
mode: annotate
onUpgrade: leave
frozen: deny
addonManagers: [system:addon-manager]
storageNamespaces: [flux-system]
allow:
  - groups: [sre-oncall]
  - users: [system:serviceaccount:ci:deployer]
    paths: ["spec.template.spec.containers[*].image"]
rules:
  - name: production
    match:
      namespaces: ["prod-*"]
      labels:
        tier: critical
    mode: deny
    freeze: [spec.controlPlaneEndpoint]
    hint: Change it in the deploy repository.
  - match:
      owners: [addon]
    mode: warn
