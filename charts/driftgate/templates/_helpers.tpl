{{- define "driftgate.selector" -}}
app.kubernetes.io/name: driftgate
{{- end }}

{{- define "driftgate.labels" -}}
{{ include "driftgate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Metadata of a namespaced object named driftgate. */}}
{{- define "driftgate.metadata" -}}
name: driftgate
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "driftgate.labels" . | nindent 2 }}
{{- end }}
