# A CA of driftgate's own, for cert-manager to issue from. A long-lived CA keeps the injected bundle
# unchanged when the serving certificate is renewed.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: driftgate-bootstrap
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: driftgate-issuer
spec:
  isCA: true
  commonName: driftgate issuer
  secretName: driftgate-issuer
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: driftgate-bootstrap}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: driftgate
spec:
  ca: {secretName: driftgate-issuer}
