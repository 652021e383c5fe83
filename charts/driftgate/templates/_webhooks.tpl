{{/*
The ways in which an object can show that it may be guarded. A label selector costs the API server
nothing, while a match condition converts the object, so each way gets an entry with its own
selector. An entry's condition leaves out the ways before it, so that a write costs one call.
*/}}
{{- define "driftgate.ways" -}}
{{- $applied := "kubectl.kubernetes.io/last-applied-configuration" -}}
ways:
  - {name: helm, label: app.kubernetes.io/managed-by, annotation: meta.helm.sh/release-name}
  - {name: addon, label: addonmanager.kubernetes.io/mode, annotation: {{ $applied }}}
  - {name: cluster-service, label: kubernetes.io/cluster-service, annotation: {{ $applied }}}
  - {name: drifted, label: driftgate.io/drifted}
{{- end }}

{{/* CEL: whether the stored object shows one way. */}}
{{- define "driftgate.shows" -}}
(oldObject.metadata.?labels[?'{{ .label }}'].hasValue()
{{- with .annotation }} && oldObject.metadata.?annotations[?'{{ . }}'].hasValue(){{ end }})
{{- end }}

{{/*
CEL: a write that may be the owner's, to an object with a keep. A keep has no label until driftgate sees a write,
and the label is false once it has ended. A dry run undoes nothing.
*/}}
{{- define "driftgate.mayUndoKeep" -}}
(oldObject.metadata.?annotations[?'driftgate.io/keep'].hasValue() && {{ include "driftgate.keptLabel" . }} != 'false'
{{- /**/}} && !(has(request.dryRun) && request.dryRun) && has(request.options) && has(request.options.fieldManager)
{{- /**/}} && (!request.options.fieldManager.startsWith('kubectl') || (request.options.fieldManager in ['kubectl-client-side-apply', 'kubectl']
{{- /**/}} && !oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue())))
{{- end }}

{{- define "driftgate.keptLabel" -}}
oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('')
{{- end }}

{{/*
What every entry has. Takes root, and optionally timeout and failurePolicy. The server fills in the path, which is
a secret.
*/}}
{{- define "driftgate.entry" -}}
{{- $values := .root.Values -}}
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
failurePolicy: {{ .failurePolicy | default $values.webhook.failurePolicy }}
timeoutSeconds: {{ .timeout | default $values.webhook.timeoutSeconds }}
clientConfig:
  service: {name: driftgate, namespace: {{ .root.Release.Namespace | quote }}, port: {{ $values.service.port }}}
  {{- if eq $values.certificates.mode "secret" }}
  caBundle: {{ required "certificates.caBundle is required with certificates.mode=secret" $values.certificates.caBundle | b64enc }}
  {{- end }}
{{- end }}

{{/* The guarded namespaces, and the first match condition; an entry appends its own. */}}
{{- define "driftgate.scope" -}}
{{- $selector := .Values.webhook.namespaceSelector -}}
namespaceSelector:
  {{- with $selector.matchLabels }}
  matchLabels: {{ toJson . }}
  {{- end }}
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Release.Namespace | quote }}]}
    {{- range $selector.matchExpressions }}
    - {{ toJson . }}
    {{- end }}
matchConditions:
  {{- include "driftgate.notKubernetes" . | nindent 2 }}
  {{- /* Its cluster-scoped objects too, or a broken driftgate could stop its own repair. */}}
  - name: not-driftgates-release
    expression: >-
      oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != '{{ .Release.Namespace }}'
{{- end }}

{{/*
Kubernetes' own controllers, by name: other programs, Helm operators among them, also run in kube-system.
*/}}
{{- define "driftgate.notKubernetes" -}}
{{- $controllers := list "attachdetach" "certificate" "clusterrole-aggregation" "cronjob" "daemon-set" "deployment" "device-taint-eviction" "disruption" "endpoint" "endpointslice" "endpointslicemirroring" "ephemeral-volume" "expand" "job" "namespace" "node" "pv-protection" "pvc-protection" "replicaset" "replication" "resource-claim" "resourcequota" "route" "service" "service-account" "service-cidrs" "statefulset" "taint-eviction" "ttl" "ttl-after-finished" "volumeattributesclass-protection" -}}
{{- $users := list "system:apiserver" "system:kube-controller-manager" "system:kube-scheduler" "system:cloud-controller-manager" (printf "system:serviceaccount:%s:driftgate" .Release.Namespace) -}}
{{- $accounts := list "generic-garbage-collector" "pod-garbage-collector" "horizontal-pod-autoscaler" "persistent-volume-binder" "legacy-service-account-token-cleaner" "root-ca-cert-publisher" "bootstrap-signer" "token-cleaner" -}}
- name: not-kubernetes-or-driftgate
  expression: >-
    !(request.userInfo.username in {{ toJson $users }} || request.userInfo.username.startsWith('system:node:')
    || request.userInfo.username.matches('^system:serviceaccount:kube-system:(({{ join "|" $controllers }})-controller|{{ join "|" $accounts }})$'))
{{- end }}

{{/* One entry for each way. Takes root, operation and optionally except, a CEL expression. */}}
{{- define "driftgate.objectEntries" -}}
{{- $earlier := compact (list .except) }}
{{- range (include "driftgate.ways" . | fromYaml).ways }}
- name: {{ .name }}.driftgate.io
  {{- include "driftgate.entry" $ | nindent 2 }}
  rules:
    - {operations: [{{ $.operation }}], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
  objectSelector:
    matchExpressions: [{key: {{ .label }}, operator: Exists}]
  {{- include "driftgate.scope" $.root | nindent 2 }}
    - name: owned
      expression: >-
        {{ include "driftgate.shows" . }}{{ range $earlier }} && !{{ . }}{{ end }}
{{- $earlier = append $earlier (include "driftgate.shows" .) }}
{{- end }}
{{- end }}

{{/* An entry that fails closed. Takes root, name, the selector's expressions, and condition, a CEL expression. */}}
{{- define "driftgate.keptEntry" -}}
- name: {{ .name }}
  {{- include "driftgate.entry" (dict "root" .root "failurePolicy" "Fail") | nindent 2 }}
  rules:
    - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
  objectSelector:
    matchExpressions: [{{ .selector }}]
  {{- include "driftgate.scope" .root | nindent 2 }}
    - name: may-undo-a-keep
      expression: >-
        {{ include "driftgate.mayUndoKeep" . }} && {{ .condition }}
{{- end }}

{{/* One for keeps that have their label, and one for each way for those that do not, such as a chart's own. */}}
{{- define "driftgate.keptEntries" -}}
{{- $label := include "driftgate.keptLabel" . }}
{{ include "driftgate.keptEntry" (dict "root" . "name" "kept.driftgate.io" "selector" "{key: driftgate.io/kept, operator: Exists}" "condition" (printf "%s != ''" $label)) }}
{{- $earlier := printf "%s == ''" $label }}
{{- range (include "driftgate.ways" . | fromYaml).ways }}
{{- $selector := printf "{key: %s, operator: Exists}" .label }}
{{- $shows := include "driftgate.shows" . }}
{{ include "driftgate.keptEntry" (dict "root" $ "name" (printf "%s.kept.driftgate.io" .name) "selector" $selector "condition" (printf "%s && %s" $earlier $shows)) }}
{{- $earlier = printf "%s && !%s" $earlier $shows }}
{{- end }}
{{- end }}

{{- define "driftgate.configurationMetadata" -}}
name: driftgate
labels:
  {{- include "driftgate.labels" . | nindent 2 }}
annotations:
  # Without this, AKS hides kube-system from the webhook.
  admissions.enforcer/disabled: "true"
  certificates.driftgate.io/mode: {{ .Values.certificates.mode }}
  {{- if eq .Values.certificates.mode "cert-manager" }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/driftgate
  {{- end }}
{{- end }}
