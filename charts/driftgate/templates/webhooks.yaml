{{- $mayUndoKeep := ternary (include "driftgate.mayUndoKeep" .) "" .Values.webhook.protectKeeps -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "driftgate.configurationMetadata" . | nindent 2 }}
webhooks:
  {{- include "driftgate.objectEntries" (dict "root" . "operation" "UPDATE" "except" $mayUndoKeep) | trim | nindent 2 }}
  {{- if $mayUndoKeep }}
  {{- include "driftgate.keptEntries" . | trim | nindent 2 }}
  {{- end }}
  # A Scale has no labels to select by.
  - name: scale.driftgate.io
    {{- include "driftgate.entry" (dict "root" .) | nindent 4 }}
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*/scale"]}
    {{- include "driftgate.scope" . | nindent 4 }}
  - name: releases.driftgate.io
    {{- include "driftgate.entry" (dict "root" . "timeout" .Values.webhook.releaseTimeoutSeconds) | nindent 4 }}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [secrets, configmaps]}
    objectSelector:
      matchLabels: {owner: helm}
    {{- include "driftgate.scope" . | nindent 4 }}
      - name: not-an-object-of-a-release
        expression: >-
          oldObject == null || !oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "driftgate.configurationMetadata" . | nindent 2 }}
webhooks:
  {{- include "driftgate.objectEntries" (dict "root" . "operation" "DELETE") | trim | nindent 2 }}
  - name: namespaces.driftgate.io
    {{- include "driftgate.entry" (dict "root" .) | nindent 4 }}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [namespaces]}
    {{- include "driftgate.scope" . | nindent 4 }}
      - name: unlocked-or-relabelled
        {{- $unlock := "metadata.?annotations[?'driftgate.io/unlock-until']" }}
        expression: >-
          oldObject == null ? object.{{ $unlock }}.hasValue() :
          (object.{{ $unlock }} != oldObject.{{ $unlock }} || object.metadata.?labels != oldObject.metadata.?labels)
          {{- range (include "driftgate.ways" . | fromYaml).ways }} && !{{ include "driftgate.shows" . }}{{ end }}
  # These only warn, and notice the addon manager: on each pass it tries to create its EnsureExists objects.
  {{- $earlier := "" }}
  {{- range (include "driftgate.ways" . | fromYaml).ways }}
  {{- if has .name (list "addon" "cluster-service") }}
  - name: new-{{ .name }}.driftgate.io
    {{- include "driftgate.entry" (dict "root" $ "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - {operations: [CREATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: {{ .label }}, operator: Exists}{{ $earlier }}]
    {{- include "driftgate.scope" $ | nindent 4 }}
      - name: applied-or-ensured
        expression: >-
          object.metadata.?annotations[?'{{ .annotation }}'].hasValue()
          || object.metadata.?labels[?'addonmanager.kubernetes.io/mode'].orValue('') == 'EnsureExists'
  {{- $earlier = printf ", {key: %s, operator: DoesNotExist}" .label }}
  {{- end }}
  {{- end }}
  # Never fails closed: replicas without a valid policy stay unready, and the fix must get through.
  - name: policy.driftgate.io
    {{- include "driftgate.entry" (dict "root" . "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    matchConditions:
      - name: the-policy
        expression: object.metadata.?name.orValue('') == 'driftgate-policy'
