{{- $files := ne .Values.certificates.mode "managed" -}}
{{- $clientCA := .Values.certificates.clientCA -}}
{{- if and .Values.hostNetwork (eq (int .Values.port) 10250) }}{{ fail "with hostNetwork, set port to one other than the kubelet's 10250" }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "driftgate.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # On the host network, a new pod cannot start next to an old one.
    rollingUpdate: {{ ternary "{maxSurge: 0, maxUnavailable: 1}" "{maxSurge: 1, maxUnavailable: 0}" .Values.hostNetwork }}
  selector:
    matchLabels:
      {{- include "driftgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "driftgate.labels" . | nindent 8 }}
      {{- /* The server reads the client CA at its start, so a new one must replace the pods. */}}
      {{- $checksum := ternary (dict "checksum/client-ca" (sha256sum (toString $clientCA))) dict (not (empty $clientCA)) }}
      {{- with merge $checksum .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: driftgate
      priorityClassName: {{ .Values.priorityClassName | quote }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "driftgate.selector" $ | nindent 14 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driftgate
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --listen={{ .Values.bindAddress }}:{{ .Values.port }}
            - --ops-listen={{ .Values.bindAddress }}:{{ .Values.opsPort }}
            - --log-level={{ .Values.logLevel }}
            - --audit-days={{ int .Values.audit.days }}
            - --audit-max={{ int .Values.audit.max }}
            {{- if $files }}
            - --tls-cert-file=/tls/tls.crt
            - --tls-key-file=/tls/tls.key
            {{- end }}
            {{- if $clientCA }}
            - --client-ca-file=/client-ca/ca.crt
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.port }}}
            - {name: ops, containerPort: {{ .Values.opsPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- if or $files $clientCA }}
          volumeMounts:
            {{- if $files }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if $clientCA }}
            - {name: client-ca, mountPath: /client-ca, readOnly: true}
            {{- end }}
      volumes:
        {{- if $files }}
        - name: tls
          secret: {secretName: {{ .Values.certificates.secretName | quote }}}
        {{- end }}
        {{- if $clientCA }}
        - name: client-ca
          configMap: {name: driftgate-client-ca}
        {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "driftgate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "driftgate.selector" . | nindent 6 }}
