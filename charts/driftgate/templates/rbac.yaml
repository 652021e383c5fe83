apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "driftgate.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: driftgate
  labels:
    {{- include "driftgate.labels" . | nindent 4 }}
rules:
  # A release may hold any kind: driftgate reads its objects and patches marks and managedFields.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [secrets, configmaps, namespaces]
    verbs: [watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [driftgate]
    verbs: [watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "driftgate.metadata" . | nindent 2 }}
rules:
  - apiGroups: [driftgate.io]
    resources: [driftevents]
    verbs: [create, delete]
  {{- if eq .Values.certificates.mode "managed" }}
  # RBAC cannot limit create by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [driftgate-ca]
    verbs: [update]
  {{- end }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: driftgate
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "driftgate.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: driftgate}
subjects:
  - {kind: ServiceAccount, name: driftgate, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
# Bind this to those who may set keeps and unlocks where the policy refuses anything.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: driftgate-override
  labels:
    {{- include "driftgate.labels" . | nindent 4 }}
rules:
  - apiGroups: [driftgate.io]
    resources: [overrides]
    verbs: [use]
