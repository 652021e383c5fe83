{{- $files := ne .Values.certificates.mode "managed" -}}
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
      {{- with .Values.podAnnotations }}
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
          {{- if $files }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ .Values.certificates.secretName | quote }}}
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
