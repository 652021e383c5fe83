{{- define "driftgate.monitoringMetadata" -}}
{{ include "driftgate.metadata" . }}
{{- with .Values.monitoring.labels }}
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "driftgate.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "driftgate.selector" . | nindent 6 }}
  endpoints: [{port: ops}]
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "driftgate.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "driftgate.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  driftgate.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
