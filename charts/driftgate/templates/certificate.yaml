{{- if eq .Values.certificates.mode "cert-manager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "driftgate.metadata" . | nindent 2 }}
spec:
  secretName: {{ .Values.certificates.secretName | quote }}
  dnsNames: [driftgate.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  {{- $_ := required "certificates.issuerRef.name is required with certificates.mode=cert-manager" .Values.certificates.issuerRef.name }}
  issuerRef: {{ toJson .Values.certificates.issuerRef }}
{{- end }}
{{- with .Values.certificates.clientCA }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: driftgate-client-ca
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "driftgate.labels" $ | nindent 4 }}
data:
  ca.crt: {{ quote . }}
{{- end }}
