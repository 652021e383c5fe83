# The content of policy.yaml; see docs/policy.md. Empty means: warn, reset on upgrade, warn on frozen fields.
policy: {}
# Set to false to manage the ConfigMap driftgate-policy yourself.
createPolicy: true

# No image is published: build one with `make image`.
image:
  repository: driftgate
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# "[::]" on an IPv6 cluster.
bindAddress: 0.0.0.0
# Private GKE clusters let the control plane reach only ports 443 and 10250.
port: 10250
opsPort: 8080
# For clusters whose control plane cannot reach pod addresses. The kubelet has 10250, so change `port` too.
hostNetwork: false
service:
  port: 443

webhook:
  # Fail would stop every guarded write, Helm's included, while no replica answers.
  failurePolicy: Ignore
  # While no replica answers, the owner's write to a kept object fails instead of undoing the keep.
  protectKeeps: true
  timeoutSeconds: 3
  # Admitting a release record lists the release's marked objects and may write to them.
  releaseTimeoutSeconds: 10
  # Limits driftgate to some namespaces, for a canary. Its own namespace is always left out.
  namespaceSelector: {}

certificates:
  # managed: driftgate's own CA. cert-manager: a Certificate from issuerRef. secret: your own TLS Secret.
  mode: managed
  secretName: driftgate-tls
  issuerRef: {}
  # For mode secret: the PEM certificates that the API server should trust.
  caBundle: ""
  # PEM. If set, callers also need a client certificate from one of these CAs; see docs/security.md first.
  clientCA: ""

audit:
  days: 90
  max: 10000
logLevel: info

# The request covers 5,000 releases; the limit leaves room for requests at the size limit.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  # No CPU limit: a throttled webhook slows every write that it matches.
  limits:
    memory: 128Mi
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
podAnnotations: {}

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach the admission port: the API servers' addresses. Empty means anyone.
  webhookFrom: []
  # Peers that may reach the metrics port. Empty means anyone.
  metricsFrom: []

monitoring:
  serviceMonitor: false
  rules: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: false
  # Added to the three objects, for your Prometheus' selectors.
  labels: {}
