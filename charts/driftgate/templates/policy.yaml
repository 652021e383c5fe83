{{- if .Values.createPolicy }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: driftgate-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "driftgate.labels" . | nindent 4 }}
data:
  policy.yaml: |
    {{- merge (deepCopy (.Values.policy | default dict)) (dict "version" 1) | toYaml | nindent 4 }}
{{- end }}
