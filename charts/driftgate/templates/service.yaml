apiVersion: v1
kind: Service
metadata:
  {{- include "driftgate.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "driftgate.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: {{ .Values.service.port }}, targetPort: webhook}
    - {name: ops, port: {{ .Values.opsPort }}, targetPort: ops}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "driftgate.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "driftgate.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: webhook}]
      from: {{ toJson .Values.networkPolicy.webhookFrom }}
    - ports: [{port: ops}]
      from: {{ toJson .Values.networkPolicy.metricsFrom }}
{{- end }}
