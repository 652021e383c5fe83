apiVersion: v1
kind: Namespace
metadata:
  name: driftgate-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
